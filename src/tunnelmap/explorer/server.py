"""Serves the views to a browser on this machine, and to nobody else."""

import io
import logging
import secrets
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from flask import Flask, Response, request
from matplotlib import pyplot
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

import tunnelmap as tm
from tunnelmap.analysis.figures import style
from tunnelmap.analysis.pages import rendered
from tunnelmap.arguments import choice
from tunnelmap.errors import FaultError, InputError, shown
from tunnelmap.explorer.address import TRY, Address
from tunnelmap.explorer.library import MENUS, MOST_DEPTH, NUMBERS, TRIED, Library
from tunnelmap.explorer.pictures import prediction
from tunnelmap.explorer.sight import Sight
from tunnelmap.explorer.views.comparison import Comparison
from tunnelmap.explorer.views.diagram import Diagram
from tunnelmap.explorer.views.gallery import Gallery
from tunnelmap.explorer.views.network import OneNetwork
from tunnelmap.explorer.views.view import View
from tunnelmap.store.tables import as_csv

HOST = "127.0.0.1"
_VIEWS: dict[str, type[View]] = {
    "/": Diagram,
    "/cell": Gallery,
    "/network": OneNetwork,
    "/compare": Comparison,
    "/try": Gallery,
}
_KINDS = {"html": "text/html", "csv": "text/csv", "pdf": "application/pdf", "png": "image/png"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; style-src 'self' 'unsafe-inline'; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# The seconds for which a page waits its turn, before it says so and tries again.
_PATIENCE = 5.0


def explore(folder: Path | None, port: int, hosts: Sequence[str] = ()) -> None:
    with tempfile.TemporaryDirectory(prefix="tunnelmap-") as temporary:
        explorer = Explorer(Library(folder, Path(temporary)), hosts)
        # It would warn of each page that waits its turn, or that Ctrl-C cuts short.
        logging.getLogger("waitress").setLevel(logging.ERROR)
        try:
            server = create_server(explorer.app, host=HOST, port=port, threads=8)
        except OSError as error:
            raise InputError(
                f"cannot listen on port {port}: {error.strerror}; choose another --port"
            ) from None
        print(f"http://{HOST}:{server.effective_port}/\nCtrl-C ends it.", flush=True)  # type: ignore[union-attr]
        threading.Thread(target=explorer.warm_up, daemon=True).start()
        server.run()


class Explorer:
    """One view is made at a time, as Matplotlib's settings are shared between threads."""

    def __init__(self, library: Library, hosts: Sequence[str] = ()) -> None:
        self._library, self._turn, self._doing = library, threading.Lock(), "loading the prover"
        # By this, a page that is left open sees that another explorer has taken the port.
        self._run = secrets.token_hex(8)
        library.study(Address("/", {}))
        self.app = app = Flask(__name__)
        # Another name would be that of a site which has pointed its own at this machine.
        app.config["TRUSTED_HOSTS"] = [HOST, "localhost", *hosts]
        app.before_request(self._refuse_other_origins)
        app.after_request(self._with_headers)
        for path in _VIEWS:
            app.add_url_rule(path, path, self._answer)
        app.add_url_rule("/version", "version", self._version)
        app.register_error_handler(HTTPException, lambda x: self._message(x.name, x.description, x.code))
        for kind, status in ((InputError, 400), (FaultError, 500), (OSError, 500)):
            app.register_error_handler(kind, self._failure(status))

    def warm_up(self) -> None:
        """So that the first click on a network is as quick as the others."""
        with self._turn, style.for_files(), suppress(InputError, FaultError):
            network = tm.witness(1, 1)
            tm.shape(network)
            prediction(network, tm.verdict(network), tm.critical_points(network), Sight())

    def _refuse_other_origins(self) -> Response | None:
        own = request.host_url.rstrip("/")
        site, origin = request.headers.get("Sec-Fetch-Site", "none"), request.headers.get("Origin", own)
        if site in ("none", "same-origin") and origin == own:
            return None
        return Response(
            "Other sites may not open the explorer. Paste its address into the address bar.",
            403,
            mimetype="text/plain",
        )

    def _with_headers(self, response: Response) -> Response:
        response.headers.update(_HEADERS | {"X-Run": self._run})
        return response

    def _version(self) -> Response:
        source = self._library.study(_address())
        source.follow()
        return Response(str(source.version), mimetype="text/plain")

    def _answer(self) -> Response:
        address, kind = _address(), choice("as", request.args.get("as", "html"), list(_KINDS))
        if repeated := [name for name, values in request.args.lists() if len(set(values)) > 1]:
            raise InputError(f"the address gives {shown(repeated[0])} more than one value")
        if address.path == "/try":
            address = address.but({TRY + name: x for name, x in NUMBERS.items()} | address.query)
        if not self._turn.acquire(timeout=_PATIENCE if kind == "html" else -1):
            return self._message(
                "Busy", f"The explorer is {self._doing}. This page opens when that is done.", 503
            )
        try:
            self._doing = "training networks" if address.under(TRY) else "working on another page"
            with style.for_files():
                return self._made(address, kind)
        finally:
            pyplot.close("all")
            self._turn.release()

    def _made(self, address: Address, kind: str) -> Response:
        source = self._library.source(address)
        version = None if address.under(TRY) else source.version
        if source.now.networks.empty:
            text = "This study holds no networks yet. They appear here as soon as a sweep stores some."
            return self._message("No networks yet", " ".join([text, *source.now.notes]), 200, version)
        view = _VIEWS[address.path](address, source)
        if kind == "html":
            return Response(self._page(view.name, address, view=view, title=view.title, version=version))
        if kind == "csv":
            content = as_csv(view.file_table())
        else:
            with style.in_print():
                figure, file = view.file_figure() if kind == "pdf" else view.figure(), io.BytesIO()
                # The caption of a PDF file lies below the figure.
                options: Any = {"bbox_inches": "tight", "dpi": 200} if kind == "pdf" else {"dpi": 120}
                figure.savefig(file, format=kind, metadata={"Title": str(figure.get_label())}, **options)
            content = file.getvalue()
        headers = {"Content-Disposition": f"attachment; filename={view.file_name()}.{kind}"}
        return Response(content, mimetype=_KINDS[kind], headers=headers if kind != "png" else {})

    def _failure(self, status: int) -> Callable[[Exception], Response]:
        return lambda error: self._message("This cannot be shown", f"The reason: {error}.", status)

    def _message(self, title: str, text: str, status: int, version: int | None = None) -> Response:
        page = self._page("message", _address(), view=None, title=title, text=text, version=version)
        return Response(page, status, {"Refresh": "1"} if status == 503 else {})

    def _page(self, template: str, address: Address, **values: object) -> bytes:
        trying = {"numbers": NUMBERS, "menus": MENUS, "count": TRIED, "most_depth": MOST_DEPTH}
        studies = [name for name in self._library.paths if name]
        return rendered(
            f"explorer/templates/{template}.html",
            address=address,
            studies=studies,
            trying=trying,
            run=self._run,
            **values,
        )


def _address() -> Address:
    return Address(request.path, {name: value for name, value in request.args.items() if name != "as"})
