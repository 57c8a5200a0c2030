"""A frame as people read it: estimates with their intervals, for the page and for LaTeX."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tunnelmap.analysis.figures.study import labels
from tunnelmap.analysis.stats.estimates import SHARES
from tunnelmap.arguments import of_type
from tunnelmap.errors import InputError
from tunnelmap.proofs.goals.goal import Words
from tunnelmap.rounding import lower, upper
from tunnelmap.store.keys import setting_columns
from tunnelmap.store.shards import FIRST_EPOCHS
from tunnelmap.store.tables import OUTCOMES, RATES, words_of

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "α": r"$\alpha$",
    "ε": r"$\varepsilon$",
    "δ": r"$\delta$",
    "∞": r"$\infty$",
    "–": "--",
    "−": "$-$",
    "×": r"$\times$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
    "←": r"$\leftarrow$",
    "σ": r"$\sigma$",
    "±": r"$\pm$",
    "√": r"$\surd$",
    "ö": r"\"o",
}
_ROWS_A_PAGE = 40
_SHARES = (*RATES, *SHARES, "accuracy", "peak", "test_accuracy")


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def readable(frame: pd.DataFrame, settings: list[str], words: Words) -> Table:
    """Settings keep all their digits. The other numbers of a column, intervals too, have one format."""
    columns = {}
    for name in frame.columns:
        if re.sub("_(low|high)$", "", name) in set(frame) - {name}:
            continue
        written = _setting if name in settings else format_of(frame[name])
        if name.endswith(("barrier_low", "barrier_high", "margin")) and frame[name].dtype.kind == "f":
            written = partial(_bound, upper if name.endswith("high") else lower)
        head = words(labels.short(name)) if name in (*OUTCOMES, *RATES) else labels.short(name)
        if name in FIRST_EPOCHS and f"{name}_low" in frame:
            # An estimate counts a network with all its epochs if this never happened to it.
            head = labels.quantity(name, words)
        head = name if head in columns else head
        if f"{name}_low" in frame:
            parts = zip(*(frame[name + end].map(written) for end in ("", "_low", "_high")), strict=True)
            columns[head] = [x if x == "–" else f"{x} [{low}, {high}]" for x, low, high in parts]
        else:
            columns[head] = list(frame[name].map(written))
    return Table(list(columns), [list(row) for row in zip(*columns.values(), strict=True)])


def _bound(rounded: Callable[[float], str], value: float) -> str:
    return "–" if np.isnan(value) else rounded(value).replace("inf", "∞")


def _setting(value: Any) -> str:
    return f"{value:.12g}" if isinstance(value, float) and np.isfinite(value) else labels.plain(value)


def format_of(column: "pd.Series[Any]") -> Callable[[Any], str]:
    """Shares have three decimals. Else the largest number gets three digits, and the smallest two."""
    sizes = abs(column.to_numpy(float)) if column.dtype.kind == "f" else np.array([])
    powers = np.floor(np.log10(sizes[(sizes > 0) & (sizes < np.inf)]))
    decimals = 3 if column.name in _SHARES or not len(powers) else max(2 - powers.max(), 1 - powers.min(), 0)
    style = "z.2e" if decimals > 6 or powers.max(initial=0) > 6 else f"z.{int(decimals)}f"

    def written(value: Any) -> str:
        if isinstance(value, tuple):
            return f"({', '.join(map(labels.plain, value))})"
        if not pd.api.types.is_scalar(value):
            return str(value)
        if pd.isna(value) or value == "":
            return "–"
        if isinstance(value, bool):
            return "yes" if value else "no"
        return format(value, style).replace("inf", "∞") if isinstance(value, float) else labels.plain(value)

    return written


def latex(frame: pd.DataFrame) -> str:
    """Write a result of the analysis as a LaTeX table, in the style of the report.

    Args:
        frame: Any table, such as one from `rates`, `compare`, `crossovers`, `scaling` or `folds`. An index
            that has a name becomes a column.

    Returns:
        A `tabular` for the booktabs package, or a `longtable` above 40 rows. An estimate has its interval
        in brackets, and proved bounds are rounded outward.

    Raises:
        InputError: It is no frame, has no columns, or has two of one name.

    Example:
        >>> print(tm.latex(tm.rates(tm.load("runs/mine").networks)).splitlines()[3])
        depth & networks & closing rate \\\\
    """
    of_type("frame", frame, pd.DataFrame, "a pandas frame")
    frame = frame.reset_index(allow_duplicates=True) if any(frame.index.names) else frame
    frame = frame.set_axis([" ".join(map(str, x)) if isinstance(x, tuple) else str(x) for x in frame], axis=1)
    if frame.columns.empty or frame.columns.has_duplicates:
        raise InputError("frame must have columns, and each under a name of its own")
    has_intervals = any(f"{name}_low" in frame for name in frame.columns)
    return as_latex(
        readable(frame, setting_columns(frame), words_of(frame)),
        "Brackets hold 95% intervals." * has_intervals,
    )


def as_latex(table: Table, note: str) -> str:
    """For the booktabs package, and longtable where it would not fit on a page."""
    kind = "longtable" if len(table.rows) > _ROWS_A_PAGE else "tabular"
    # In braces, a first cell that starts with [ or * is not read as an option of the line break before it.
    header, *rows = (
        " & ".join(f"{{{escaped(cell)}}}" if cell[:1] in "[*" else escaped(cell) for cell in row) + r" \\"
        for row in (table.header, *table.rows)
    )
    lines = [
        rf"% Needs \usepackage{{booktabs{',longtable' * (kind == 'longtable')}}}. {note}",
        rf"\begin{{{kind}}}{{{'r' * len(table.header)}}}",
        *(r"\toprule", header, r"\midrule", *[r"\endhead"] * (kind == "longtable"), *rows, r"\bottomrule"),
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"


def escaped(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))
