"""A table of outcomes without weights, as the published results are. Its networks are trained again."""

import re
from collections.abc import Callable
from itertools import filterfalse
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from tunnelmap.errors import InputError
from tunnelmap.explorer.scratch import Scratch, Settings, sweep_in_python
from tunnelmap.explorer.snapshot import Snapshot
from tunnelmap.explorer.sources import Drawable, Source
from tunnelmap.store.keys import cell_columns
from tunnelmap.training.settings import Cell

_PLAIN = re.compile(r"[\w.]+=(\w+|[-+.e\d]+)")
_SETTINGS = {
    "model": "eps delta depth width block batch_norm init_scale init_scope "
    "scale_input scale_blocks scale_output",
    "train": "epochs lr protocol weight_bound",
    "verdict": "box",
}


class Outcomes(Source):
    def __init__(self, path: Path, scratch: Callable[[Settings], Scratch]) -> None:
        self.name, self._scratch, file = path.resolve().name, scratch, path / "networks.parquet"
        self.opening = [f"networks = pd.read_parquet({str(file)!r})"]
        try:
            networks = pd.read_parquet(file)
        except (pa.ArrowException, OSError):
            raise InputError(f"{file} is damaged") from None
        if lacking := {"alpha", "seed", "outcome", "method", "test_accuracy"} - {*networks.columns}:
            raise InputError(f"{file} is no table of a study's networks: it has no column {min(lacking)}")
        self.now = Snapshot(networks)

    def networks(self, rows: pd.DataFrame) -> Drawable:
        settings = _settings_of(rows)
        # Nothing but numbers and plain words go into a sweep, so that no file can make it import code.
        others = list(filterfalse(_PLAIN.fullmatch, (f"{name}={value}" for name, value in settings)))
        if others:
            raise InputError(f"these results have no weights, and {others[0]} needs code that is not here")
        again = self._scratch(settings)
        for name, value in cell_columns(again.cell).items():
            if name in self.now.settings and name not in ("formulas", "box") and rows[name].iloc[0] != value:
                raise InputError(f"these results have no weights, and their {name} cannot be made again here")
        again.train(rows["seed"])
        new = again.now.networks.set_index("seed").loc[rows["seed"]]
        compared = ["outcome", "test_accuracy"]
        differing = (new[compared].fillna(0).to_numpy() != rows[compared].fillna(0).to_numpy()).any(axis=1)
        note = "These results have no weights, so each network shown was trained again from its seed. "
        note += (
            f"Here {differing.sum()} of {len(rows)} came out otherwise, as happens on another kind of "
            "processor: the picture and the proof are then not those of the listed network."
            if differing.any()
            else "Outcome and accuracy came out as listed."
        )
        return again.networks(new)._replace(notes=[note])

    def getting(self, row: pd.DataFrame, choice: dict[str, Any], seed: str) -> str:
        return f"{sweep_in_python(_settings_of(row), f'first_seed={seed}', 'seeds=1')}.network()"


def _settings_of(rows: pd.DataFrame) -> Settings:
    usual = cell_columns(Cell()) | {"eps": None, "delta": None}
    names = {x: f"{group}.{x}" for group, each in _SETTINGS.items() for x in each.split()} | {"data": "data"}
    values = {x: rows[x].tolist()[0] for x in names if x in rows}
    return tuple((names[name], value) for name, value in values.items() if value != usual.get(name))
