"""Pairs the networks that have one seed and differ in one setting, and in what that setting brings along."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tunnelmap.analysis.stats.frames import axes_of, free_axes_of
from tunnelmap.errors import InputError
from tunnelmap.store.keys import CHANNELS, DIGESTS, formula_columns, setting_columns
from tunnelmap.store.tables import measure_columns
from tunnelmap.training.settings import usual_decay

# No column of a study can have these names.
FIRST, SECOND = "first_low", "second_low"
_OF_THE_DATA = ("data", "file", "content", "anchors", "patches", "dim", "train_size", "box")
# What a setting brings along, as it has a meaning or a default only there.
_BRINGS = {
    **dict.fromkeys(("data", "file", "content"), _OF_THE_DATA),
    **dict.fromkeys(("dim", "gap", "thickness"), ("box",)),
    "classes": ("box", "anchors", "inner"),
    "inner": ("anchors",),
    "block": ("inner_width",),
    "kind": ("solver_steps",),
    "optimizer": ("momentum",),
}


def paired(
    sides: Sequence[pd.DataFrame], setting: str, values: Sequence["pd.Series[float]"]
) -> tuple[list[str], pd.DataFrame]:
    """The other axes, and a row for each pair: the settings that it shares, its seed, and its two values."""
    both = pd.concat(sides)
    axes_of(both)
    options = [
        [
            x
            for x in free_axes_of(both)
            if x != setting and (both.groupby(setting, dropna=False)[x].nunique(dropna=False) > 1).any()
        ]
    ]
    other = {"eps": "delta", "delta": "eps"}.get(setting, "")
    if "alpha" in options[0] and other in both:
        # On a grid of ε and δ it is the other weight that both sides share, and not α.
        options.append(list(dict.fromkeys(other if name == "alpha" else name for name in options[0])))
    others, rows = max(((each, _matched(sides, each)) for each in options), key=lambda x: len(x[1]))
    if rows.empty:
        raise InputError(f"the two values of {setting} share no seed at the same other settings")
    columns = list(dict.fromkeys([*setting_columns(both), "seed"]))
    first, second = (
        side[columns].iloc[rows[x]].reset_index(drop=True)
        for side, x in zip(sides, (FIRST, SECOND), strict=True)
    )
    same = (first == second) | (first.isna() & second.isna())
    # With a column of names of their own, users say themselves which cells belong together.
    is_label = setting in measure_columns(both) and both[setting].dtype.kind not in "ifb"
    unexplained = ~same & ~_explained(first, second, setting, formula_columns(both)) & (not is_label)
    kept = ~unexplained.any(axis=1)
    if not kept.any():
        names = " and ".join(unexplained.columns[unexplained.any()])
        raise InputError(
            f"the networks at the two values of {setting} also differ in {names}; "
            "compare needs cells that differ in that setting alone"
        )
    pairs = first.loc[kept, same[kept].all()]
    return others, pairs.assign(
        **{x: each.to_numpy()[rows[x][kept]] for x, each in zip((FIRST, SECOND), values, strict=True)}
    )


def _matched(sides: Sequence[pd.DataFrame], others: list[str]) -> pd.DataFrame:
    """The row of each side."""
    keys = list(dict.fromkeys([*others, "seed"]))
    left, right = (
        x[keys].assign(**{name: range(len(x))}) for x, name in zip(sides, (FIRST, SECOND), strict=True)
    )
    return left.merge(right, on=keys)


def _explained(first: pd.DataFrame, second: pd.DataFrame, setting: str, derived: set[str]) -> pd.DataFrame:
    """For each pair, the columns that may differ because the setting does."""

    def on_both(test: Any, *needed: str) -> Any:
        return test(first) & test(second) if {*needed} <= {*first} else False

    may: dict[str, Any] = dict.fromkeys((setting, *derived, *DIGESTS, *_BRINGS.get(setting, ())), True)
    if "data_args" in first and (first["data_args"] != second["data_args"]).all():
        may |= dict.fromkeys(("content", "train_size"), True)
    if setting in ("dim", "data", "file", "content"):
        may.setdefault("width", on_both(lambda x: x["width"] == x["dim"], "width", "dim"))
    if setting in ("width", "dim", "data", "file", "content"):
        may.setdefault(
            "inner_width", on_both(lambda x: x["inner_width"] == x["width"], "inner_width", "width")
        )
    if setting == "optimizer":
        is_usual = on_both(lambda x: x["weight_decay"] == x["optimizer"].map(usual_decay), "weight_decay")
        may.setdefault("weight_decay", is_usual)
    if setting == "block" and "graph" in first:
        # A class of the user's has arguments that the other side lacks.
        is_own = (first["graph"] != "none") | (second["graph"] != "none")
        unset = first.isna() | second.isna() | (first == "none") | (second == "none")
        may = {x: is_own & unset[x] for x in first.columns} | may
    if setting in CHANNELS and not derived & CHANNELS and {*first} >= CHANNELS:
        # One of the three, or the larger of ε and δ, must stay.
        one, two = (x[[*CHANNELS]].assign(larger=np.maximum(x["eps"], x["delta"])) for x in (first, second))
        may |= dict.fromkeys(CHANNELS - {setting}, (one == two).any(axis=1))
    return pd.DataFrame({name: may.get(name, False) for name in first.columns}, index=first.index)
