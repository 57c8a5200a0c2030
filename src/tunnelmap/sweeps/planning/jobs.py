"""What a worker is given to do, and what it reports of the cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tunnelmap.store.origins import Starts
from tunnelmap.store.request import Seeds
from tunnelmap.training.settings import Cell


@dataclass(frozen=True, eq=False)
class Training:
    """Train and judge the given seeds of cells that have one shape. Those with an origin have `starts`.

    A card runs the jobs `beside` this one at the same time. It leaves a job to the CPUs if so many `rivals`
    among their cores would be faster.
    """

    parts: tuple[tuple[Cell, Seeds], ...]
    engine: str
    on_gpu: bool
    track_every: int
    box: float | None
    seconds: float
    starts: Starts
    beside: tuple["Training", ...] = ()
    rivals: float = 0

    @property
    def shape(self) -> Cell:
        return self.parts[0][0].shape

    def __len__(self) -> int:
        return networks_in(self.parts)


@dataclass(frozen=True, eq=False)
class Rejudging:
    """Judge stored rows of one shard again. `cells` has the cell of each of their keys."""

    shard: Path
    rows: Seeds
    cells: dict[str, Cell]
    box: float | None
    seconds: float


Job = Training | Rejudging


@dataclass(frozen=True)
class Cost:
    """When a trial ran, its CPU seconds in the engine and in verdicts, and its worker's peak bytes."""

    began: float
    ended: float
    training: float
    verdicts: float
    memory: int


def networks_in(parts: Sequence[tuple[Cell, Seeds]]) -> int:
    return sum(len(seeds) for _, seeds in parts)
