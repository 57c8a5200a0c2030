"""One W&B run that mirrors the study. Only a refusal at the start, as of a key, can stop the sweep."""

import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import pandas as pd

from tunnelmap.errors import FaultError, InputError, first_line
from tunnelmap.store.keys import setting_columns
from tunnelmap.store.study import Study
from tunnelmap.store.tables import measure_columns
from tunnelmap.tracking.panels import panels
from tunnelmap.tracking.process import WriterProcess

_START_SECONDS = 30.0
_UPLOAD_SECONDS = 120.0
# For a step that needs no server.
_LOCAL_SECONDS = 120.0
# For W&B to close its files, once it has given up on the upload.
_CLOSE_SECONDS = 15.0
# `docker stop` kills after 10 s.
_INTERRUPTED_SECONDS = 5.0


class Tracker:
    def __init__(self, mode: str, out: Path, config: dict[str, Any]) -> None:
        self._writer: WriterProcess | None = None
        self._has_warned = False
        self._advice = ""
        if mode == "disabled":
            return
        with self._guarded():
            try:
                self._start_or_go_offline(mode, out, config)
            except BaseException:
                self._close()
                raise

    def log_cells(self, cells: pd.DataFrame) -> None:
        if self._writer is not None and len(cells):
            with self._guarded():
                self._writer.send("log_rows", rows=cells.to_dict("records"))

    def log_study(self, study: Study, figures: Sequence[Path]) -> None:
        if self._writer is not None and (measures := measure_columns(study.networks)):
            self.log_cells(study.cells[[*setting_columns(study.cells), *measures]])
        if self._writer is not None:
            with self._guarded():
                self._writer.send("log_panels", **panels(study, figures))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self._writer is None:
            return
        is_interrupted = failure is not None and issubclass(failure, KeyboardInterrupt)
        try:
            self._writer.send("finish", exit_code=int(failure is not None))
            self._writer.wait(_INTERRUPTED_SECONDS if is_interrupted else _UPLOAD_SECONDS + _CLOSE_SECONDS)
        except (FaultError, OSError) as error:
            self._warn(f"the W&B run is incomplete: {first_line(error).rstrip('.')}{self._advice}")
        finally:
            self._close()

    def _start_or_go_offline(self, mode: str, out: Path, config: dict[str, Any]) -> None:
        try:
            self._start(mode, out, config)
        except TimeoutError as error:
            if mode == "offline":
                raise
            self._close()
            self._start("offline", out, config)
            self._warn(f"W&B did not start online, so the run is offline: {error}{self._advice}")

    def _start(self, mode: str, out: Path, config: dict[str, Any]) -> None:
        # Left alone, W&B keeps logs in the user's home.
        staging = str(out / "wandb" / "staging")
        variables = {
            "WANDB_DATA_DIR": staging,
            "WANDB_CACHE_DIR": staging,
            "WANDB_ERROR_REPORTING": "false",
            "WANDB_MODE": mode,
            "WANDB_SILENT": "true",
        }
        settings = {
            "console": "off",
            "x_disable_stats": True,
            "x_disable_meta": True,
            "disable_git": True,
            "x_save_requirements": False,
            # W&B's own limit would raise the same error as a refusal, so ours comes first.
            "init_timeout": _START_SECONDS + _LOCAL_SECONDS,
            "finish_timeout": _UPLOAD_SECONDS,
            "finish_timeout_raises": True,
        }
        project = os.environ.get("WANDB_PROJECT", "tunnelmap")
        self._writer = writer = WriterProcess(variables)
        writer.send("load")
        writer.wait(_LOCAL_SECONDS)
        writer.send("start", settings=settings, project=project, group=out.name, dir=str(out), config=config)
        run = writer.wait(_START_SECONDS if mode == "online" else _LOCAL_SECONDS)
        if "refusal" in run:
            error = FaultError(run["refusal"])
            reason = first_line(error)
            if mode == "offline":
                raise error
            raise InputError(f"wandb.mode=online: {reason} (set WANDB_API_KEY, or use wandb.mode=offline)")
        command = ["wandb", "sync", *["--include-online"] * (mode == "online"), run["folder"]]
        self._advice = f"; upload it later with: {shlex.join(command)}"
        if run["url"]:
            print(f"W&B run: {run['url']}", flush=True)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            self._warn(f"W&B failed, and the sweep goes on without it: {first_line(error)}")

    def _close(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            writer.close()

    def _warn(self, message: str) -> None:
        if not self._has_warned:
            print(f"warning: {message}", file=sys.stderr)
        self._has_warned = True
