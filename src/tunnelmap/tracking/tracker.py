"""One W&B run that mirrors the study. Once it has started, no fault of W&B's stops the sweep."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import pandas as pd

from tunnelmap.checks import InputError, first_line
from tunnelmap.store.keys import setting_columns
from tunnelmap.store.study import Study
from tunnelmap.store.tables import measure_columns
from tunnelmap.tracking.panels import panels


class Tracker:
    def __init__(self, mode: str, out: Path, config: dict[str, Any]) -> None:
        self._run: Any = None
        if mode == "disabled":
            return
        # Left alone, W&B stages tables and keeps logs in the user's home, where a container loses them.
        staging = str(out / "wandb" / "staging")
        os.environ.update(
            WANDB_DATA_DIR=staging,
            WANDB_CACHE_DIR=staging,
            WANDB_ERROR_REPORTING="false",
            WANDB_MODE=mode,
            WANDB_SILENT="true",
        )
        with self._guarded():
            import wandb

            options = wandb.Settings(
                console="off",
                x_disable_stats=True,
                x_disable_meta=True,
                disable_git=True,
                x_save_requirements=False,
            )
            project = os.environ.get("WANDB_PROJECT", "tunnelmap")
            try:
                self._run = wandb.init(
                    project=project, group=out.name, dir=out, config=config, settings=options
                )
            except wandb.Error as error:
                if mode == "offline":
                    raise
                raise InputError(
                    f"wandb.mode=online: {first_line(error)} (set WANDB_API_KEY, or use wandb.mode=offline)"
                ) from None

    def log_cells(self, cells: pd.DataFrame) -> None:
        if self._run is not None:
            with self._guarded():
                for row in cells.to_dict("records"):
                    self._run.log(row)

    def log_study(self, study: Study, figures: Sequence[Path]) -> None:
        if self._run is not None and (measures := measure_columns(study.networks)):
            self.log_cells(study.cells[[*setting_columns(study.cells), *measures]])
        if self._run is not None:
            with self._guarded():
                self._run.log(panels(study, figures))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self._run is not None:
            with self._guarded():
                self._run.finish(exit_code=int(failure is not None))
        # W&B's own process would last until exit, where it may meet the clean-up of a cluster's session.
        if "wandb" in sys.modules:
            with suppress(Exception):
                sys.modules["wandb"].teardown()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            self._run = None
            print(
                f"warning: W&B failed, and the sweep goes on without it: {first_line(error)}",
                file=sys.stderr,
            )
