"""Enough of a W&B server, on loopback, to take a run with its history and files."""

import gzip
import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

import pandas as pd


class MockWandb(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.files, self.history = [], {}, []
        # Patterns for a request's path and body. From the first match of `silent_from` on, none is answered.
        self.silent_from = self.rejects = None
        self.is_silent = False
        self.closing = threading.Event()

    def table(self, key):
        """The table that the run's last step names, from the file that was uploaded."""
        content = json.loads(self.files[self.history[-1][key]["path"]])
        return pd.DataFrame(content["data"], columns=content["columns"])


@contextmanager
def serving():
    with MockWandb() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        server.requests.append((self.headers.get("Authorization"), body))
        request = self.path.encode() + body
        if server.is_silent or (server.silent_from and re.search(server.silent_from, request)):
            server.is_silent = True
            server.closing.wait()
        elif server.rejects and re.search(server.rejects, request):
            self._answer({"errors": [{"message": "not allowed"}]}, 401)
        elif self.path.startswith("/upload/"):
            server.files[unquote(self.path.removeprefix("/upload/"))] = body
            self._answer({})
        elif self.path.endswith("/file_stream"):
            lines = json.loads(body).get("files", {}).get("wandb-history.jsonl", {}).get("content", [])
            server.history += map(json.loads, lines)
            self._answer({})
        else:
            self._answer({"data": self._graphql(body)})

    do_PUT = do_POST

    def _graphql(self, body):
        variables = json.loads(body).get("variables") or {}
        if b"createRunFiles" in body:
            names = variables["files"]
            files = [{"name": name, "uploadUrl": f"{self.server.url}/upload/{quote(name)}"} for name in names]
            return {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}}
        project = {"id": "1", "name": "tunnelmap", "entity": {"id": "1", "name": "someone"}}
        run = {"id": "1", "name": variables.get("name"), "displayName": "run", "project": project}
        viewer = {"id": "1", "entity": "someone", "username": "someone", "flags": "{}"}
        return {
            "viewer": viewer | {"teams": {"edges": []}},
            "upsertBucket": {"bucket": run},
            "upsertView": {"view": {"id": "1", "name": "nw-abc-v"}},
        }

    def _answer(self, content, status=200):
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass
