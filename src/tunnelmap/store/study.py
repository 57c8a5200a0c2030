"""A stored study, as users open it."""

import os
from dataclasses import replace
from functools import cached_property
from numbers import Real
from pathlib import Path

import numpy as np
import pandas as pd

from tunnelmap.checks import InputError, shown, suggestion
from tunnelmap.models.network import Network
from tunnelmap.store import shards, tables
from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import CELL_COLUMNS


class Study:
    """The contents of a study folder at the time of `load`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._folder = Folder(Path(path).expanduser().absolute())
        self._table = tables.with_settings(
            self._folder.records(self._folder.manifest().get("box")), self._folder.cell
        )

    @cached_property
    def networks(self) -> pd.DataFrame:
        """One row a network."""
        return self._table.drop(columns=["shard", "row", "current"])

    @cached_property
    def cells(self) -> pd.DataFrame:
        """One row a cell."""
        return tables.cell_table(self._table)

    def network(self, **columns: object) -> Network:
        """The one network whose row has these values, as in `network(alpha=0.1, depth=10, seed=3)`."""
        row = self._row(columns)
        (network,) = self._networks(row, [row])
        return network

    def history(self, **columns: object) -> pd.DataFrame:
        """One row for each tracked epoch of a network: its verdict, its losses and the `network` itself."""
        row = self._row(columns)
        if not row["history"]:
            raise InputError(
                "this network was not tracked; run its sweep again with train.track_every=10, say"
            )
        steps = pd.DataFrame(row["history"]).drop(columns="weights")
        numbers = steps.columns.drop(["epoch", "outcome", "method", "boxes"])
        networks = pd.Series(self._networks(row, row["history"]))
        return steps.astype(dict.fromkeys(numbers, float)).assign(network=networks)

    def _networks(self, row: shards.Row, states: list[shards.Row]) -> list[Network]:
        cell = self._folder.cell(row["cell"])
        if not (cell.model.blueprint and cell.model.blueprint.graph):
            self._folder.check_activation(cell.model.activation)
        data = cell.data.training_data(row["seed"])
        return [replace(shards.network_of(state, cell, row["box"]), data=data) for state in states]

    def _row(self, columns: dict[str, object]) -> shards.Row:
        chosen = np.ones(len(self._table), bool)
        for name, value in columns.items():
            if name not in self.networks:
                raise InputError(f"there is no column {name}{suggestion(name, self.networks.columns)}")
            chosen[chosen] = _matching(self._table[name][chosen], value)
        matches = self._table[chosen] if columns else self._table
        if matches.empty:
            raise InputError(f"{self._folder.path} holds no networks")
        if len(matches) > 1:
            names = [*tables.varying(matches.drop_duplicates(list(CELL_COLUMNS))), "seed"]
            differing = "; ".join(_listed(matches[name]) for name in names if matches[name].nunique() > 1)
            raise InputError(f"{len(matches)} networks match, and they differ in {differing}")
        match = matches.iloc[0]
        (row,) = shards.read(self._folder.shards / match["shard"]).slice(match["row"], 1).to_pylist()
        return dict(row)

    def __repr__(self) -> str:
        return f"Study({str(self._folder.path)!r}, {len(self._table)} networks)"


def load(path: str | os.PathLike[str]) -> Study:
    """Open a study folder, finished or not."""
    return Study(path)


def rows_with(networks: pd.DataFrame, name: str, value: object) -> pd.DataFrame:
    return networks.loc[_matching(networks[name], value)]


def _matching(column: "pd.Series[float]", value: object) -> np.ndarray:
    if not (chosen := _equal(column, value)).any():
        raise InputError(f"no such network has {column.name}={shown(value)}; there is {_listed(column)}")
    return chosen


def _equal(column: "pd.Series[float]", value: object) -> np.ndarray:
    if isinstance(value, Real) and column.dtype.kind == "f":
        # Settings are stored at 12 digits, and α is derived from two of them.
        exact = column.to_numpy() == float(value)
        return exact if exact.any() else np.isclose(column, float(value), rtol=2e-11, atol=0)
    return np.asarray(column.isin([value]))


def _listed(column: "pd.Series[float]") -> str:
    values = sorted(column.unique())
    return f"{column.name} = {', '.join(map(str, values[:8]))}{', ...' if len(values) > 8 else ''}"
