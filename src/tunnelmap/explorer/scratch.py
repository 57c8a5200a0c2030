"""Networks that the explorer trains itself, into studies of their own in a temporary folder."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from tunnelmap.explorer.sources import Stored
from tunnelmap.store.folder import Folder


class Scratch(Stored):
    """The one cell that a sweep with these `overrides` would have."""

    def __init__(self, overrides: Sequence[str], root: Path) -> None:
        from tunnelmap.config.compose import composed
        from tunnelmap.running.settings import checked

        path = Path(tempfile.mkdtemp(dir=root))
        self._settings = checked(composed([*overrides, "device=cpu", "executor=local"]))
        (self.cell,) = self._settings.cells
        Folder(path).prepare(self._settings.box, [self.cell])
        super().__init__(path)
        self.name = "Newly trained networks"
        self.opening[0] = f"study = {sweep_in_python(overrides)}"

    def train(self, seeds: Iterable[int]) -> None:
        """Those that it does not have yet."""
        from tunnelmap.running.assessment import assess
        from tunnelmap.running.jobs import Training
        from tunnelmap.running.trial import trained
        from tunnelmap.training.fitting import fit

        if len(missing := np.setdiff1d(list(seeds), self.now.networks["seed"])):
            cell, settings = self._folder.as_stored(self.cell), self._settings
            job = Training(((cell, missing),), settings.engine_for(cell), False, 0, settings.box, 0, {})
            self._folder.add_shard(assess(trained(job, fit))[0])
            self.read()


def sweep_in_python(overrides: Sequence[str], *more: str) -> str:
    return f"tm.sweep({', '.join([*map(repr, overrides), *more])}, out=tempfile.mkdtemp())"
