"""Networks that the explorer trains itself, into studies of their own in a temporary folder."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from tunnelmap.explorer.sources import Stored
from tunnelmap.store.folder import Folder

# Hydra and the engines take seconds to import, and many visits train nothing.
if TYPE_CHECKING:
    from tunnelmap.sweeps.retraining import Settings


class Scratch(Stored):
    """The one cell that a sweep with these settings would have. There is nothing to show before `train`."""

    def __init__(self, settings: "Settings", root: Path) -> None:
        from tunnelmap.sweeps.retraining import sweep_with

        path, self._sweep = Path(tempfile.mkdtemp(dir=root)), sweep_with(settings)
        (self._cell,), self._seeds = self._sweep.cells, set[int]()
        self._track_every = dict(settings).get("train.track_every", 0)
        Folder(path).prepare(self._sweep.box, [self._cell])
        super().__init__(path)
        self.name, self._loading = "Newly trained networks", sweep_in_python(settings)

    def read(self) -> None:
        if self._seeds:
            super().read()

    def train(self, seeds: Iterable[int]) -> None:
        """Those that it does not have yet."""
        from tunnelmap.sweeps.retraining import trained_here
        from tunnelmap.sweeps.trial.trial import assess

        if missing := sorted(set(seeds) - self._seeds):
            cell, sweep = self._folder.as_stored(self._cell), self._sweep
            shard, _ = assess(
                trained_here(cell, missing, sweep.engine_for(cell), self._track_every, sweep.box, {})
            )
            self._folder.add_shard(shard)
            self._seeds.update(missing)
            self.read()


def sweep_in_python(settings: "Settings", *more: str) -> str:
    overrides = [repr(f"{name}={value}") for name, value in settings]
    return f"tm.sweep({', '.join([*overrides, *more])}, out=tempfile.mkdtemp())"
