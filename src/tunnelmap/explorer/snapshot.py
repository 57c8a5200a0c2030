"""The networks of a study at one moment, arranged so that a cell's are found at once."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tunnelmap.analysis.figures.study import labels
from tunnelmap.analysis.stats.estimates import SHARES
from tunnelmap.analysis.stats.phases import METRICS
from tunnelmap.arrays import Flags
from tunnelmap.errors import InputError, shown, suggestion
from tunnelmap.explorer.address import Address, Control
from tunnelmap.store.keys import EPOCH, UNSET, cell_columns, setting_columns
from tunnelmap.store.tables import PLACES, grouped, measure_columns, varying, words_of
from tunnelmap.training.settings import Cell

_NO_METRICS = ("seed", "track_every", "test_accuracy", "fold_block", "arithmetic")
_USUAL = cell_columns(Cell())
_FLAGS = dict.fromkeys(["true", "on", "yes", "1"], True) | dict.fromkeys(["false", "off", "no", "0"], False)
_MOST_LISTED = 20


class Narrowed(NamedTuple):
    """The `notes` say where the address could not be followed."""

    cells: pd.DataFrame
    controls: list[Control]
    notes: list[str]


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
        results = networks.drop(columns=[*self.settings, *PLACES], errors="ignore")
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

    def named(self, cells: pd.DataFrame, prefix: str, held: Sequence[str] = ()) -> dict[str, str]:
        """The part of an address for what these cells share.

        It names each setting that is unusual, so that it finds the same cells after the study has grown.
        """
        texts = self._texts.loc[cells.index]
        shared = [name for name in self.settings if name != "box" and texts[name].nunique() == 1]
        shared += ["box"] * ("box" in self.axes and texts["box"].nunique() == 1)
        chosen = [x for x in shared if x in (*self.axes, *held) or not self._is_usual(x)[cells.index[0]]]
        return {prefix + name: texts[name].iloc[0] for name in chosen}

    def names_of(self, prefix: str) -> "pd.Series[Any]":
        """`named` for each single cell."""
        unusual = {name: ~self._is_usual(name) for name in self.settings if name != "box"}
        return pd.Series(
            {
                prefix + x: text
                for x, text in row.items()
                if x in self.axes or (x in unusual and unusual[x][cell])
            }
            for cell, row in enumerate(self._texts.to_dict("records"))
        )

    def wanted(self, address: Address, prefix: str) -> dict[str, Flags]:
        """For each setting that the address names, which cells have its value."""
        found = {}
        for name, text in address.under(prefix).items():
            if name not in self.settings:
                raise InputError(f"this study has no setting {shown(name)}{suggestion(name, self.settings)}")
            found[name] = self._having(name, text)
            if not found[name].any():
                values = ", ".join(map(labels.plain, labels.in_order(self.cells[name])[:_MOST_LISTED]))
                raise InputError(
                    f"this study has no such cell with {name}={shown(text)}, or not yet; it has {values}"
                    + " and more" * (self.cells[name].nunique() > _MOST_LISTED)
                )
        return found

    def cell_at(self, address: Address, prefix: str) -> tuple[pd.DataFrame, list[str]]:
        """The one row of `cells` that the address names, and a note on each setting that it leaves out."""
        matches, notes = np.ones(len(self.cells), bool), []
        for name, has_it in self.wanted(address, prefix).items():
            matches = matches & has_it
            if not matches.any():
                text = shown(address.query[prefix + name])
                raise InputError(
                    f"this study has no such cell with {name}={text} beside the rest, or not yet"
                )
        named = self.cells[matches]
        for name in varying(named):
            usual = matches & self._is_usual(name)
            if usual.any() and usual.sum() < matches.sum():
                matches, value = usual, labels.plain(self.cells[name][usual].iloc[0])
                notes.append(f"The address names no {labels.short(name)}, so it is the default, {value}.")
        if matches.sum() > 1:
            raise InputError(f"{len(named):,} cells match, and they differ in {', '.join(varying(named))}")
        return self.cells[matches], notes

    def narrowed(self, address: Address, prefix: str, menus: Sequence[str]) -> Narrowed:
        """The cells with the values that the address names. Each menu has what the ones before it leave."""
        wanted, controls, notes = self.wanted(address, prefix), [], []
        left = np.ones(len(self.cells), bool)
        for name in dict.fromkeys([*menus, *wanted]):
            values = self.cells[name][left].drop_duplicates().sort_values()
            options = dict(zip(self._texts[name][values.index], map(labels.plain, values), strict=True))
            if name in wanted and not (left & wanted[name]).any():
                text = address.query[prefix + name]
                notes.append(f"No cell has {labels.short(name)} {text} with the other settings shown here.")
            # In this order, each preference counts if some cell is left that meets it.
            best = left
            preferences = [wanted[name]] if name in wanted else []
            for preferred in [*preferences, *([*wanted.values(), self._is_usual(name)] * (name in menus))]:
                best = best & preferred if (best & preferred).any() else best
            if name in menus:
                preferred_texts = set(self._texts[name][best])
                value = next(x for x in options if x in preferred_texts)
                controls.append(Control(prefix + name, labels.short(name), options, value))
                best = left & (self._texts[name] == value).to_numpy()
            left = best
        return Narrowed(self.cells[left], controls, notes)

    def _having(self, name: str, text: str) -> Flags:
        """Whether 4 reads 4.0 changes as a study grows, and people type false for False."""
        column, texts = self.cells[name], self._texts[name]
        if (texts == text).any():
            return np.asarray(texts == text)
        word = text.strip().lower()
        if column.dtype.kind == "b":
            return np.asarray(column == _FLAGS.get(word))
        with suppress(ValueError):
            return np.asarray(column == float({".inf": "inf", "∞": "inf"}.get(word, word)))
        alike = texts.str.lower() == word
        return np.asarray(alike & (texts[alike].nunique() == 1))

    def _is_usual(self, name: str) -> Flags:
        """Which cells have the default. An argument is unset by default, and the epoch is the last."""
        column = self.cells[name]
        if name == EPOCH and "epochs" in self.cells:
            return np.asarray(column == self.cells["epochs"])
        return np.asarray(column == _USUAL[name] if name in _USUAL else self._texts[name] == UNSET)

    def described(self, cell: pd.DataFrame) -> str:
        return labels.listed(self.axes, (cell[name].iloc[0] for name in self.axes))

    def shared(self, cells: pd.DataFrame) -> dict[str, Any]:
        """Every setting in which these cells agree."""
        return values_in(cells, [name for name in self.settings if cells[name].nunique(dropna=False) == 1])


def _as_texts(column: "pd.Series[Any]") -> "pd.Series[str]":
    texts = column.astype(str)
    return texts.str.removesuffix(".0").fillna(UNSET) if column.hasnans else texts


def public(networks: pd.DataFrame) -> pd.DataFrame:
    return networks.drop(columns=PLACES, errors="ignore")


def values_in(rows: pd.DataFrame, names: Sequence[str]) -> dict[str, Any]:
    return {name: rows[name].iloc[0] for name in names}


def selection(values: dict[str, Any]) -> str:
    """Python for the rows of `networks` that have these values."""
    tests = " & ".join(
        f"networks[{name!r}].isna()" if pd.isna(x) else f"(networks[{name!r}] == {labels.in_python(x)})"
        for name, x in values.items()
    )
    return f"networks[{tests}]" if tests else "networks"
