"""Several sweeps as one, which saves starting Ray and its workers for each."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pandas as pd

from tunnelmap.config.compose import composed
from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import settings_to_match
from tunnelmap.store.repair import make_usable
from tunnelmap.store.request import united
from tunnelmap.store.study import Study, load
from tunnelmap.sweeps.planning.settings import checked
from tunnelmap.sweeps.run import Run


def combined_sweeps(commands: dict[str, str], out: Path) -> tuple[Study, dict[str, pd.DataFrame]]:
    """Stores the networks of all the commands in one study. Returns it, and the rows of each command."""
    sweeps = {
        name: checked(composed([*text.split(), "device=cpu", "wandb.mode=disabled", f"out={out}"]))
        for name, text in commands.items()
    }
    wanted = [(cell, each.seeds) for each in sweeps.values() for cell in each.cells]
    first = next(iter(sweeps.values()))
    # The slowest go first, or one worker would be left with them at the end.
    asked = united(sorted(wanted, key=lambda pair: -first.seconds_for(pair[0])))
    folder = Folder(out)
    make_usable(folder, first.box)
    with ExitStack() as stack, Run(replace(first, cells=tuple(asked)), folder, stack).adding(commands) as add:
        add(asked)
    study = load(out)
    return study, {
        name: study.networks[study.networks["seed"].isin(each.seeds)].merge(
            settings_to_match(each.cells, study.cells)
        )
        for name, each in sweeps.items()
    }
