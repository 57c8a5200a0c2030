"""Counts outcomes as shards arrive, to tell when a cell is complete and what its rates are."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import pandas as pd

from tunnelmap.store import shards
from tunnelmap.store.keys import cell_columns, cell_of
from tunnelmap.store.tables import OUTCOMES, with_rates
from tunnelmap.sweep.plan import Plan


class Tally:
    def __init__(self, plan: Plan, records: pd.DataFrame, box: float | None) -> None:
        self._box = box
        self._waiting = plan.missing + plan.stale
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        current = records[records["current"]]
        for (key, outcome), count in Counter(zip(current["cell"], current["outcome"], strict=True)).items():
            self._counts[key][outcome] = count
        self.total = self._waiting.total()
        self.done = 0

    def complete(self) -> pd.DataFrame:
        """The rows of `cells.csv` for all cells that wait for nothing."""
        return self._rows(self._counts)

    def add(self, shard: bytes) -> pd.DataFrame:
        """Count a shard, and return the rows of the cells that it completes."""
        columns = shards.decode(shard, ["cell", "outcome"]).to_pydict()
        for key, outcome in zip(columns["cell"], columns["outcome"], strict=True):
            self._counts[key][outcome] += 1
            self._waiting[key] -= 1
            self.done += 1
        return self._rows(dict.fromkeys(columns["cell"]))

    def _rows(self, candidates: Iterable[str]) -> pd.DataFrame:
        keys = [key for key in candidates if self._waiting[key] == 0]
        if not keys:
            return pd.DataFrame()
        settings = pd.DataFrame(
            [{**cell_columns(cell), "box": self._box or cell.data.box} for cell in map(cell_of, keys)]
        )
        counts = pd.DataFrame(
            [[self._counts[key][name] for name in OUTCOMES] for key in keys], columns=OUTCOMES
        )
        return settings.join(with_rates(counts))
