"""Networks that the explorer trains itself, into studies of their own in a temporary folder."""

import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tunnelmap import machine
from tunnelmap.explorer.sources import Stored
from tunnelmap.store.folder import Folder

if TYPE_CHECKING:
    from tunnelmap.config.compose import Config
    from tunnelmap.training.ensemble import Ensemble
    from tunnelmap.training.fitting import Snapshots

# The names and values of a sweep's settings.
Settings = tuple[tuple[str, Any], ...]


class Scratch(Stored):
    """The one cell that a sweep with these settings would have. There is nothing to show before `train`."""

    def __init__(self, settings: Settings, root: Path) -> None:
        from tunnelmap.config.compose import Config
        from tunnelmap.sweeps.planning.settings import checked

        path, given = Path(tempfile.mkdtemp(dir=root)), dict(settings)
        usual = _usual(given.pop("data", "circle"))
        self._settings = checked(Config(usual.values | given, usual.typed | given.keys()))
        (self.cell,), self._seeds = self._settings.cells, set[int]()
        Folder(path).prepare(self._settings.box, [self.cell])
        super().__init__(path)
        self.name = "Newly trained networks"
        self.opening[0] = f"study = {sweep_in_python(settings)}"

    def read(self) -> None:
        if self._seeds:
            super().read()

    def train(self, seeds: Iterable[int]) -> None:
        """Those that it does not have yet."""
        from tunnelmap.sweeps.planning.jobs import Training
        from tunnelmap.sweeps.trial.training import prepare, train
        from tunnelmap.sweeps.trial.trial import assess
        from tunnelmap.training.fitting import fit

        if missing := sorted(set(seeds) - self._seeds):
            cell, settings = self._folder.as_stored(self.cell), self._settings
            engine = settings.engine_for(cell)
            job = Training(((cell, np.array(missing)),), engine, False, 0, settings.box, 0, {})
            shard, _ = assess(train(prepare(job), _fit_on_every_core if engine == "simd" else fit))
            self._folder.add_shard(shard)
            self._seeds.update(missing)
            self.read()


@cache
def _usual(data: str) -> "Config":
    """Kept, since Hydra takes as long to compose this as a core takes to train 16 networks."""
    from tunnelmap.config.compose import composed

    return composed([], {"data": data, "device": "cpu", "executor": "local"})


def _fit_on_every_core(ensemble: "Ensemble", *_: object) -> "Snapshots":
    from tunnelmap.training.engines import simd

    simd.train(ensemble, range(ensemble.cell.train.epochs), threads=machine.usable_cores())
    return {}


def sweep_in_python(settings: Settings, *more: str) -> str:
    overrides = [repr(f"{name}={value}") for name, value in settings]
    return f"tm.sweep({', '.join([*overrides, *more])}, out=tempfile.mkdtemp())"
