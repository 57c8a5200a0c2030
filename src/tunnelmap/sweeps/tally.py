"""Counts outcomes as shards arrive, to tell when a cell is complete and what its rates are."""

from collections.abc import Iterable

import pandas as pd

from tunnelmap.store import shards
from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import settings_frame
from tunnelmap.store.tables import COUNTED_FROM, indicators, with_rates
from tunnelmap.sweeps.planning.plan import Plan


class Tally:
    """`kept` are the stored records that the plan leaves as they are."""

    def __init__(self, plan: Plan, kept: pd.DataFrame, folder: Folder, box: float | None) -> None:
        self._folder, self._box = folder, box
        self._waiting = plan.missing + plan.stale
        self._counts: dict[str, pd.Series[int]] = {}
        self._count(kept)
        self.total = self._waiting.total()
        self.done = 0

    def complete(self) -> pd.DataFrame:
        """The rows of `cells.csv` for all cells that wait for nothing."""
        return self._rows(self._counts)

    def add(self, shard: bytes) -> pd.DataFrame:
        """Count a shard, and return the rows of the cells that it completes."""
        records = shards.decode(shard, ["cell", *COUNTED_FROM]).to_pandas(use_threads=False)
        self._count(records)
        self._waiting.subtract(records["cell"])
        self.done += len(records)
        return self._rows(records["cell"].unique())

    def _count(self, records: pd.DataFrame) -> None:
        for key, counts in indicators(records).groupby(records["cell"], observed=True).sum().iterrows():
            self._counts[str(key)] = counts + self._counts.get(str(key), 0)

    def _rows(self, candidates: Iterable[str]) -> pd.DataFrame:
        keys = [key for key in candidates if self._waiting[key] == 0]
        if not keys:
            return pd.DataFrame()
        cells = list(map(self._folder.cell, keys))
        settings = settings_frame(cells).assign(box=[cell.task.box(self._box) for cell in cells])
        return settings.join(
            with_rates(pd.DataFrame([self._counts[key] for key in keys], index=settings.index))
        )
