"""Finds a data function's cells again on a processor that draws its points with other last bits."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from tunnelmap.errors import InputError
from tunnelmap.store import draws
from tunnelmap.store.folder import read_table, table_name
from tunnelmap.tasks.settings import DataSettings, anchors_as_text
from tunnelmap.tasks.table import Table
from tunnelmap.training.settings import Cell


def as_first_drawn(cells: Iterable[Cell], study: Path) -> tuple[Cell, ...]:
    """The digest of seed 0's points is part of a cell's key, so the study's own points take their place."""
    known = cache(partial(_as_known, study))
    return tuple(replace(cell, data=known(cell.data)) if cell.data.function else cell for cell in cells)


def _as_known(study: Path, data: DataSettings) -> DataSettings:
    assert data.table is not None
    assert data.function is not None
    if (study / table_name(data.content)).exists() or not (stored := _twin(study, data.table)):
        return data
    anchors, (_, _, are_anchors_given) = data.anchors, data.function
    if anchors and not are_anchors_given:
        rows = [(data.table.points == anchor).all(axis=1).argmax() for anchor in json.loads(anchors)]
        anchors = anchors_as_text(stored.points[rows].tolist())
    return replace(data, content=stored.digest, anchors=anchors, table=stored)


def _twin(study: Path, table: Table) -> Table | None:
    for path in sorted(study.glob(table_name("*"))):
        with suppress(InputError):
            stored = read_table(path, path.stem)
            if np.array_equal(stored.labels, table.labels) and draws.agree(stored.points, table.points):
                return stored
    return None
