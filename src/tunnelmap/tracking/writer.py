"""The program that writes a W&B run, for `WriterProcess`. It imports nothing of tunnelmap, to start fast.

It reads pickled calls of `Writer`'s methods, and answers each with a line of JSON.
"""

import io
import json
import os
import pickle
import shutil
import sys
import threading
from pathlib import Path
from queue import SimpleQueue
from typing import Any


class Writer:
    def __init__(self) -> None:
        self._run: Any = None

    def load(self) -> None:
        import wandb

        wandb.Table.MAX_ROWS = wandb.Table.MAX_ARTIFACT_ROWS

    def start(self, settings: dict[str, Any], **options: Any) -> dict[str, str | None]:
        import wandb

        try:
            self._run = wandb.init(settings=wandb.Settings(**settings), **options)
        except wandb.Error as error:
            return {"refusal": str(error)}
        return {"url": None if self._run.offline else self._run.url, "folder": self._run.settings.sync_dir}

    def log_rows(self, rows: list[dict[str, Any]]) -> None:
        for row in rows:
            self._run.log(row)

    def log_panels(
        self,
        tables: dict[str, dict[str, Any]],
        charts: dict[str, dict[str, Any]],
        figures: dict[str, tuple[str, str]],
        galleries: dict[str, list[tuple[bytes, str]]],
    ) -> None:
        import wandb
        from PIL import Image

        logged: dict[str, Any] = {key: self._table(key, table) for key, table in tables.items()}
        for key, chart in charts.items():
            table = self._table(f"{key}_table", chart["table"])
            logged[key] = wandb.plot_table(chart["kind"], table, chart["fields"], chart["strings"])
        logged |= {key: wandb.Image(path, caption=text) for key, (path, text) in figures.items()}
        for key, images in galleries.items():
            logged[key] = [wandb.Image(Image.open(io.BytesIO(png)), caption=text) for png, text in images]
        self._run.log(logged)

    def finish(self, exit_code: int) -> None:
        import wandb

        try:
            self._run.finish(exit_code=exit_code)
        finally:
            wandb.teardown()
        # W&B finishes normally after an upload that was rejected, and only its log tells.
        log = Path(self._run.settings.log_internal)
        if log.exists() and b"failed to upload" in log.read_bytes():
            raise RuntimeError("an upload failed")

    def _table(self, key: str, content: dict[str, Any]) -> Any:
        import wandb

        table: Any = wandb.Table(**content)
        # A table that is already one of the run's files gets no artifact. An artifact is staged by its
        # absolute path, so it would not survive a move, and logging one online waits for the server.
        table.bind_to_run(self._run, key, self._run.step)
        return table


def _listen(calls: SimpleQueue[Any], scratch: str) -> None:
    """The driver never waits to write, and if it is killed this process ends, and W&B's own with it."""
    try:
        while True:
            calls.put(pickle.load(sys.stdin.buffer))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)


def _serve(scratch: str) -> None:
    calls: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=(calls, scratch), daemon=True).start()
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    writer = Writer()
    while True:
        method, arguments = calls.get()
        try:
            answer = {"result": getattr(writer, method)(**arguments)}
        except (Exception, SystemExit) as error:
            answer = {"fault": str(error) or type(error).__name__}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1])
