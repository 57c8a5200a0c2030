"""`refine=alpha`: the sweep's cells as curves in α, and the table of what refining them found."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tunnelmap.analysis.stats.refinement import Crossover, refine
from tunnelmap.arrays import Flags
from tunnelmap.models.resolving import completed
from tunnelmap.models.settings import channel_weights
from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import cell_key, settings_frame
from tunnelmap.store.records import seeds_by_cell
from tunnelmap.store.request import Seeds, united
from tunnelmap.store.tables import varying
from tunnelmap.sweeps.planning.settings import SweepSettings
from tunnelmap.training.settings import Cell

_COLUMNS = [
    "side",
    *(f"{name}{end}" for name in ("crossover", "searched") for end in ("", "_low", "_high")),
    *("decades", "confirmed", "alpha_below", "alpha_above", "first_fresh_seed", "fresh_seeds"),
]


def refined(
    settings: SweepSettings, folder: Folder, train: Callable[[dict[Cell, Seeds]], None]
) -> pd.DataFrame:
    """`train` stores the networks that it is given. A curve is named by its cell at α = 1."""
    assert settings.refinement is not None
    held, width = settings.refinement

    def at(cell: Cell, alpha: float) -> Cell:
        given = {name: getattr(cell.model, name) if name == held else None for name in ("eps", "delta")}
        eps, delta = channel_weights(given["eps"], given["delta"], alpha)
        return replace(cell, model=completed(replace(cell.model, eps=eps, delta=delta), cell.data.dim))

    def measure(asked: Sequence[tuple[Cell, float, range]]) -> list[Flags]:
        cells = [own.get((curve, alpha)) or at(curve, alpha) for curve, alpha, _ in asked]
        train(united((cell, seeds) for cell, (*_, seeds) in zip(cells, asked, strict=True)))
        records = folder.records(settings.box, ["outcome"])
        closed = seeds_by_cell(records[records["outcome"] == "closed"])
        return [
            np.isin(seeds, closed.get(cell_key(cell), []))
            for cell, (*_, seeds) in zip(cells, asked, strict=True)
        ]

    own = {
        (at(cell, 1), cell.model.alpha): cell for cell in settings.cells if 0 < cell.model.alpha < math.inf
    }
    grid = defaultdict(list)
    for curve, alpha in own:
        grid[curve].append(alpha)
    return _table(refine(dict(grid), settings.seeds, width, measure), list(grid), held, width)


def _table(found: list[Crossover[Cell]], curves: list[Cell], held: str | None, width: float) -> pd.DataFrame:
    settings = settings_frame(curves).drop(columns=list({"eps", "delta"} - {held}))
    rows = [
        [
            each.side,
            *10 ** np.array([*each.fresh, *each.searched]),
            each.fresh.width,
            each.is_confirmed(width),
            *each.pair,
            each.seeds.start,
            len(each.seeds),
        ]
        for each in found
    ]
    names = settings[varying(settings)].iloc[[curves.index(each.curve) for each in found]]
    return names.reset_index(drop=True).join(pd.DataFrame(rows, columns=_COLUMNS))
