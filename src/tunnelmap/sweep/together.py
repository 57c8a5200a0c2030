"""Several sweeps as one, which saves starting Ray and its workers for each."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import cell_columns
from tunnelmap.store.request import Seeds
from tunnelmap.store.study import Study, load
from tunnelmap.sweep.compose import composed
from tunnelmap.sweep.run import Run
from tunnelmap.sweep.settings import checked
from tunnelmap.training.settings import Cell


def sweep_together(commands: dict[str, str], out: Path) -> tuple[Study, dict[str, pd.DataFrame]]:
    """Stores the networks of all the commands in one study. Returns it, and the rows of each command."""
    sweeps = {
        name: checked(composed([*text.split(), "device=cpu", f"out={out}"]))
        for name, text in commands.items()
    }
    asked: dict[Cell, Seeds] = {}
    for each in sweeps.values():
        asked |= {
            cell: np.union1d(asked.get(cell, np.array(each.seeds)), np.array(each.seeds))
            for cell in each.cells
        }
    (folder := Folder(out)).check_usable()
    with ExitStack() as stack:
        Run(replace(next(iter(sweeps.values())), cells=tuple(asked)), folder, stack).store(
            asked, dict(commands)
        )
    study = load(out)
    return study, {
        name: study.networks[study.networks["seed"].isin(each.seeds)].merge(
            pd.DataFrame(map(cell_columns, each.cells))
        )
        for name, each in sweeps.items()
    }
