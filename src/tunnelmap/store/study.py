"""A stored study, as users open it."""

import json
import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from tunnelmap.arguments import checked_path
from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError, InputWarning, shown, suggestion
from tunnelmap.networks.network import Network
from tunnelmap.networks.traced import Traced
from tunnelmap.store import shards, tables
from tunnelmap.store.folder import Folder
from tunnelmap.store.histories import histories_of
from tunnelmap.store.keys import UNSET, as_text, setting_columns
from tunnelmap.store.measures import with_measures
from tunnelmap.store.recognition import needs_recognition, runnable
from tunnelmap.store.repair import complete_records
from tunnelmap.tasks.task import Task
from tunnelmap.training.settings import Cell

# A study keeps about this much of the weights that it has read.
_KEPT_BYTES = 2**28
# What `networks_of` needs of a row.
NETWORK_COLUMNS = ("cell", "seed", "box", "method", "weights")


class Study:
    """The contents of a study folder at the time of `load`.

    Args:
        path: The folder, as for `load`.

    Raises:
        InputError: As for `load`.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._folder = folder = Folder(checked_path("path", path))
        table = tables.with_settings(complete_records(folder), folder.cell)
        self._table = with_measures(table, folder.path)
        self._coded: dict[str, tuple[NDArray[np.int32], dict[object, int]]] = {}
        self._weights: dict[str, pa.Table] = {}

    @cached_property
    def networks(self) -> pd.DataFrame:
        """A frame with one row for each network: its settings, seed, verdict, scores and measures."""
        return self._table.drop(columns=tables.PLACES)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """A frame with one row for each cell: its settings, counts, rates and the means of its measures."""
        return tables.cell_table(self._table)

    @cached_property
    def histories(self) -> pd.DataFrame:
        """A frame with one row for each tracked network and `epoch`, which the analysis takes as a setting.

        It has the columns of `networks` as they were then, and the number of blocks proved to fold in
        `folds`. A measure has a value at the last epoch alone. It raises an `InputError` if no network was
        tracked.
        """
        histories = histories_of(self._folder, self._table).drop(columns=tables.PLACES)
        if "fold_epoch" not in histories:
            note = "an earlier release tracked no folds or certificates; any sweep into the study adds them"
            warnings.warn(note, InputWarning, stacklevel=3)
        return histories

    def network(self, **columns: object) -> Network:
        """Get one trained network, as in `study.network(alpha=0.1, depth=10, seed=3)`.

        Args:
            **columns: Values of any columns of `networks` that together pick one row.

        Returns:
            The network, with its domain, its goal and its training points.

        Raises:
            InputError: No row has these values, or several have. The message lists the values to choose from.

        Example:
            >>> tm.load("runs/mine").network(depth=2, seed=3)
            Network(depth=2, width=2, eps=1, delta=1)
        """
        place = self._place(columns)
        name, row = (each[place] for each in self._homes)
        if name not in self._weights:
            if sum(each.get_total_buffer_size() for each in self._weights.values()) > _KEPT_BYTES:
                self._weights.clear()
            self._weights[name] = shards.read(self._folder.shards / name, NETWORK_COLUMNS)
        (network,) = networks_of(self._folder, self._weights[name].slice(row, 1).to_pylist())
        return network

    def history(self, **columns: object) -> pd.DataFrame:
        """Follow one network through its training.

        Args:
            **columns: As for `network`.

        Returns:
            A row for each tracked epoch, with the verdict, the losses and the `network` itself.

        Raises:
            InputError: The columns do not pick one row, or its sweep had no `train.track_every`.

        Example:
            >>> tm.load("runs/mine").history(depth=2, seed=3)["epoch"].tolist()
            [0, 2, 4]
        """
        return history_of(self._folder, *stored_rows(self._folder, self._table.iloc[[self._place(columns)]]))

    @cached_property
    def _homes(self) -> tuple[Any, Any]:
        return self._table["shard"].array, self._table["row"].to_numpy()

    def _place(self, columns: dict[str, object]) -> int:
        rows = None
        for name, value in columns.items():
            codes, known = self._coded.get(name) or self._code(name)
            code = known.get(value, len(known)) if pd.api.types.is_scalar(value) else len(known)
            is_chosen = (codes if rows is None else codes[rows]) == code
            if not is_chosen.any():
                is_chosen = _matching(self._table[name].iloc[slice(None) if rows is None else rows], value)
            rows = np.flatnonzero(is_chosen) if rows is None else rows[is_chosen]
        rows = np.arange(len(self._table)) if rows is None else rows
        if not len(rows):
            raise InputError(f"{self._folder.path} holds no networks")
        if len(rows) > 1:
            matches = self._table.iloc[rows]
            names = [*tables.varying(matches.drop_duplicates(setting_columns(matches))), "seed"]
            differing = "; ".join(
                _listed(matches[name]) for name in names if matches[name].nunique(dropna=False) > 1
            )
            raise InputError(f"{len(matches)} networks match, and they differ in {differing}")
        return int(rows[0])

    def _code(self, name: str) -> tuple[NDArray[np.int32], dict[object, int]]:
        if name not in self.networks:
            raise InputError(f"there is no column {name}{suggestion(name, self.networks.columns)}")
        codes, values = pd.factorize(self._table[name])
        self._coded[name] = codes.astype(np.int32), {x: k for k, x in enumerate(values.tolist())}
        return self._coded[name]

    def __repr__(self) -> str:
        return f"Study({str(self._folder.path)!r}, {len(self._table)} networks)"


def load(path: str | os.PathLike[str]) -> Study:
    """Open a study, finished or not. This runs none of the code that the study names.

    Args:
        path: The folder that a sweep of any release wrote, its `out`.

    Returns:
        The study as it is now. There is a warning if shards that it once had are gone.

    Raises:
        InputError: The folder is no study, is from a newer release, or has a damaged file.

    Example:
        >>> tm.load("runs/mine").cells["depth"].tolist()
        [1, 2]
    """
    return Study(path)


def networks_of(folder: Folder, rows: Sequence[shards.Row]) -> list[Network]:
    """For rows of its shards, with their training points."""

    @cache
    def cell_at(key: str) -> tuple[Cell, bool]:
        cell = folder.cell(key)
        if not (cell.model.blueprint and cell.model.blueprint.graph):
            folder.check_activation(cell.model.activation)
        return cell, needs_recognition(folder, cell)

    points, networks = cache(Task.training_data), []
    for row in rows:
        cell, is_of_unknown_class = cell_at(row["cell"])
        network = shards.network_of(row, cell, row["box"])
        vars(network)["data"] = points(cell.task, row["seed"])
        if is_of_unknown_class:
            vars(network.computation)["function"] = partial(_values_once_recognised, folder.path, row)
        networks.append(network)
    return networks


def _values_once_recognised(study: Path, row: shards.Row, points: Floats) -> Floats:
    """The user's class is imported only when its network is run."""
    network = shards.network_of(row, runnable(Folder(study), row["cell"]), row["box"])
    assert isinstance(network.computation, Traced)
    return network.computation.readings(points)


def history_of(folder: Folder, row: shards.Row) -> pd.DataFrame:
    if not row["history"]:
        raise InputError("this network was not tracked; run its sweep again with train.track_every=10, say")
    steps = pd.DataFrame(row["history"]).drop(columns="weights")
    numbers = [name for name in steps if pa.types.is_floating(shards.STEP.field(name).type)]
    networks = pd.Series(networks_of(folder, [row | step for step in row["history"]]))
    return steps.astype(dict.fromkeys(numbers, float)).assign(network=networks)


def stored_rows(
    folder: Folder, table: pd.DataFrame, columns: Sequence[str] | None = None
) -> list[shards.Row]:
    """With their weights, for a table that has the `shard` and `row` of each. A shard is read once."""
    found: dict[int, shards.Row] = {}
    for name, places in table.groupby("shard", observed=True).indices.items():
        rows = (
            shards.read(folder.shards / str(name), columns).take(table["row"].to_numpy()[places]).to_pylist()
        )
        found |= dict(zip(map(int, places), rows, strict=True))
    return [found[place] for place in range(len(table))]


def rows_with(networks: pd.DataFrame, name: str, value: object) -> pd.DataFrame:
    return networks.loc[_matching(networks[name], value)]


def _matching(column: "pd.Series[float]", value: object) -> np.ndarray:
    chosen = _equal(column, value)
    if not chosen.any():
        raise InputError(f"no such network has {column.name}={shown(value)}; there is {_listed(column)}")
    return chosen


def _equal(column: "pd.Series[float]", value: object) -> np.ndarray:
    if not pd.api.types.is_scalar(value):
        raise InputError(f"{column.name} must be one value, got {shown(value)}")
    value = _in_kind(column, value)
    if pd.isna(value):
        return np.asarray(column.isna())
    if isinstance(value, Real) and column.dtype.kind == "f":
        # Settings are stored at 12 digits, and α is derived from two of them.
        exact = column.to_numpy() == float(value)
        return exact if exact.any() else np.isclose(column, float(value), rtol=2e-11, atol=0)
    return np.asarray(column.isin([value]))


def _in_kind(column: "pd.Series[float]", value: Any) -> Any:
    """Other cells decide whether an argument's column is text, so either spelling picks from either."""
    if column.dtype.kind in "ifb" and isinstance(value, str):
        with suppress(ValueError):
            parsed = None if value == UNSET else json.loads(value)
            return parsed if pd.api.types.is_scalar(parsed) else value
    elif column.dtype == "str" and isinstance(value, Real | np.bool_) and not pd.isna(value):
        return as_text(np.asarray(value).item())
    return value


def _listed(column: "pd.Series[float]") -> str:
    values = [UNSET if pd.isna(x) else x for x in column.drop_duplicates().sort_values()]
    return f"{column.name} = {', '.join(map(str, values[:8]))}{', ...' if len(values) > 8 else ''}"
