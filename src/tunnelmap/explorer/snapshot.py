"""The networks of a study at one moment, arranged so that a cell's are found at once."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from tunnelmap.analysis.figures.study import labels
from tunnelmap.analysis.stats.estimates import SHARES
from tunnelmap.analysis.stats.phases import METRICS
from tunnelmap.errors import InputError, shown
from tunnelmap.explorer.address import Address, Control
from tunnelmap.store.keys import UNSET, cell_columns, setting_columns
from tunnelmap.store.tables import grouped, measure_columns, varying, words_of
from tunnelmap.training.settings import Cell

# They say where a network is stored, and are no result.
_PLACES = ["shard", "row", "current"]
_NO_METRICS = ("seed", "track_every", "test_accuracy")


class Snapshot:
    """`cells` has the first network of each cell. The `notes` say what is amiss."""

    def __init__(self, networks: pd.DataFrame, notes: Sequence[str] = ()) -> None:
        self.networks, self.notes = networks, list(notes)
        self.settings = setting_columns(networks)
        changing = [name for name in self.settings if networks[name].nunique(dropna=False) > 1]
        self._owners = grouped(networks, changing)[1]
        self.cells = networks.iloc[np.unique(self._owners, return_index=True)[1]].reset_index(drop=True)
        self.axes = varying(self.cells)
        self._texts = pd.DataFrame({name: _as_texts(self.cells[name]) for name in self.settings})
        results = networks.drop(columns=[*self.settings, *_PLACES], errors="ignore")
        self.results = [name for name in results.columns if results[name].notna().any()]
        numbers = results[self.results].select_dtypes(["number", "bool"])
        finite = [x for x in numbers.columns if not np.isinf(numbers[x]).any() and x not in _NO_METRICS]
        names = dict.fromkeys(
            [*METRICS, *(x for x in measure_columns(networks) if x in finite), *SHARES, *finite]
        )
        self.words = words_of(self.cells)
        self.metrics = {name: labels.quantity(name, self.words) for name in names}

    def networks_in(self, cells: pd.DataFrame) -> pd.DataFrame:
        return self.networks[np.isin(self._owners, cells.index)]

    def name_of(self, cell: int, prefix: str) -> dict[str, str]:
        """The part of an address that finds the cell."""
        return {prefix + name: self._texts[name].iloc[cell] for name in self.axes}

    def cell_at(self, address: Address, prefix: str) -> pd.DataFrame:
        """The one row of `cells` that the address names."""
        matches = np.ones(len(self.cells), bool)
        for name, value in address.under(prefix).items():
            if name not in self.settings:
                raise InputError(f"this study has no setting {shown(name)}")
            matches = matches & (self._texts[name] == self._spelt(name, value)).to_numpy()
            if not matches.any():
                raise InputError(f"this study has no such cell with {name}={shown(value)}, or not yet")
        cells = self.cells[matches]
        if len(cells) > 1:
            raise InputError(f"{len(cells):,} cells match, and they differ in {', '.join(varying(cells))}")
        return cells

    def narrowed(
        self, address: Address, prefix: str, names: Sequence[str]
    ) -> tuple[pd.DataFrame, list[Control]]:
        """The cells with the chosen values of these settings. Each menu has what the ones before it leave."""
        cells, controls, wanted, usual = self.cells, [], address.under(prefix), cell_columns(Cell())
        for name in names:
            values = cells[name].drop_duplicates().sort_values()
            options = dict(zip(self._texts[name][values.index], map(labels.plain, values), strict=True))
            chosen = self._spelt(name, wanted[name]) if name in wanted else None
            value = next(x for x in (chosen, str(usual.get(name)), *options) if x in options)
            controls.append(Control(prefix + name, labels.short(name), options, str(value)))
            cells = cells[self._texts[name][cells.index] == value]
        return cells, controls

    def _spelt(self, name: str, text: str) -> str:
        """As the cells have it. Whether 4 reads 4.0 changes as a study grows, and its addresses stay."""
        with suppress(ValueError, IndexError):
            return str(self._texts[name][self.cells[name] == float(text)].iloc[0])
        return text

    def described(self, cell: pd.DataFrame) -> str:
        return labels.listed(self.axes, (cell[name].iloc[0] for name in self.axes))


def _as_texts(column: "pd.Series[Any]") -> "pd.Series[str]":
    texts = column.astype(str)
    return texts.str.removesuffix(".0").fillna(UNSET) if column.hasnans else texts


def public(networks: pd.DataFrame) -> pd.DataFrame:
    return networks.drop(columns=_PLACES, errors="ignore")


def values_in(rows: pd.DataFrame, names: Sequence[str]) -> dict[str, Any]:
    return {name: rows[name].iloc[0] for name in names}


def selection(values: dict[str, Any]) -> str:
    """Python for the rows of `networks` that have these values."""
    tests = " & ".join(
        f"networks[{name!r}].isna()" if pd.isna(x) else f"(networks[{name!r}] == {labels.in_python(x)})"
        for name, x in values.items()
    )
    return f"networks[{tests}]" if tests else "networks"
