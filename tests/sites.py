"""The explorer's web application, for tests without a browser."""

import html
import io
import re
from contextlib import chdir

import pandas as pd
from commands import without_ray

from tunnelmap.explorer import server
from tunnelmap.explorer.library import Library

GRID = "model.alpha=[0.1,1,inf] model.depth=[2,3] model.batch_norm=[true,false] train.epochs=40 train.lr=0.03"
CELL = "at.alpha=1.0&at.depth=3&at.batch_norm=True"


class Site:
    def __init__(self, folder, temporary):
        self.explorer = server.Explorer(Library(folder, temporary))
        self.temporary = temporary
        self.get = self.explorer.app.test_client().get

    def text(self, address, status=200):
        response = self.get(address)
        assert response.status_code == status, response.text[-1500:]
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())

    def links(self, address, path):
        return [html.unescape(x) for x in re.findall(rf'href="\.({path}[^"]*)"', self.get(address).text)]

    def table(self, address):
        return pd.read_csv(io.StringIO(self.get(f"{address}&as=csv").text))

    def run(self, address):
        """The names that the page's Python lines define."""
        (code,) = re.findall('<pre id="code".*?>(.*)</pre>', self.get(address).text, re.S)
        with without_ray(), chdir(self.temporary):
            exec(html.unescape(code), names := {})
        return names

    def follow(self):
        source = self.explorer._library.study(server.Address("/", {}))
        source._due = 0
        return self.get("/version").text
