"""A table of outcomes without weights, as the published results are. Its networks are trained again."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from tunnelmap.explorer.scratch import Scratch, sweep_in_python
from tunnelmap.explorer.snapshot import Snapshot
from tunnelmap.explorer.sources import Drawable, Source, about
from tunnelmap.store.keys import EPOCH
from tunnelmap.store.outcomes import HISTORIES, NETWORKS, read_outcomes
from tunnelmap.store.shards import DIGEST

if TYPE_CHECKING:
    from tunnelmap.sweeps.retraining import Settings


class Outcomes(Source):
    def __init__(self, path: Path, scratch: Callable[["Settings"], Scratch]) -> None:
        self.name, self.about, self._path, self._scratch = path.resolve().name, about(path), path, scratch
        self.now = Snapshot(read_outcomes(path / NETWORKS))
        self._in_time = cache(lambda: Snapshot(read_outcomes(path / HISTORIES)))

    @property
    def is_tracked(self) -> bool:
        return (self._path / HISTORIES).exists()

    def in_time(self) -> Snapshot:
        return self._in_time()

    def opening(self, is_in_time: bool) -> list[str]:
        return [f"networks = pd.read_parquet({str(self._path / (HISTORIES if is_in_time else NETWORKS))!r})"]

    def networks(self, rows: pd.DataFrame) -> Drawable:
        again, new = self._trained(rows)
        compared = [name for name in (DIGEST, "outcome", "test_accuracy") if name in rows]
        listed, found = (each[compared].reset_index(drop=True) for each in (rows, new))
        differing = ((listed != found) & (listed.notna() | found.notna())).any(axis=1)
        note = "These results have no weights, so each network shown was trained again from its seed. "
        if differing.any():
            note += (
                f"Here {differing.sum()} of {len(rows)} came out otherwise, as happens with results of "
                "another release or kind of processor: the picture and the proof are then not those of the "
                "listed network."
            )
        else:
            note += f"{'The weights' if DIGEST in rows else 'Outcome and accuracy'} came out as listed."
        return again.networks(new)._replace(notes=[note])

    def history(self, row: pd.DataFrame) -> pd.DataFrame:
        again, new = self._trained(row)
        return again.history(new)

    def _trained(self, rows: pd.DataFrame) -> tuple[Scratch, pd.DataFrame]:
        """A study with the weights, and its rows for these."""
        again = self._scratch(_settings_of(rows))
        again.train(rows["seed"])
        if self.is_in_time(rows):
            return again, rows[["seed", EPOCH]].merge(again.in_time().networks, how="left")
        return again, rows[["seed"]].merge(again.now.networks, how="left")

    def finding(self, row: pd.DataFrame, choice: dict[str, Any], seed: str) -> tuple[str, str]:
        return sweep_in_python(_settings_of(row), f"first_seed={seed}", "seeds=1"), ""


def _settings_of(rows: pd.DataFrame) -> "Settings":
    from tunnelmap.sweeps.retraining import settings_of

    return settings_of(rows.iloc[:1].to_dict("records")[0])
