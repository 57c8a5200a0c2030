"""A frame as people read it: estimates with their intervals, for the page and for LaTeX."""

import re
from typing import Any, NamedTuple

import pandas as pd

from tunnelmap.analysis.figures import labels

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
}
_ROWS_A_PAGE = 40


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def readable(frame: pd.DataFrame, settings: list[str]) -> Table:
    """Settings keep all their digits, and other numbers three."""
    columns = {}
    for name in frame.columns:
        if re.sub("_(low|high)$", "", name) in set(frame) - {name}:
            continue
        if f"{name}_low" in frame:
            parts = zip(*(frame[name + end].map(_number) for end in ("", "_low", "_high")), strict=True)
            columns[labels.short(name)] = [
                x if x == "–" else f"{x} [{low}, {high}]" for x, low, high in parts
            ]
        else:
            columns[labels.short(name)] = list(frame[name].map(_setting if name in settings else _number))
    return Table(list(columns), [list(row) for row in zip(*columns.values(), strict=True)])


def _setting(value: Any) -> str:
    return f"{value:.12g}".replace("inf", "∞") if isinstance(value, float) else labels.plain(value)


def _number(value: Any) -> str:
    if pd.isna(value) or value == "":
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return labels.plain(float(f"{value:.3g}") if isinstance(value, float) else value)


def latex(table: Table, note: str) -> str:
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
