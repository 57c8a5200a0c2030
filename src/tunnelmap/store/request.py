"""The networks that a command asks for, and how `shard=` shares them out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

Seeds = NDArray[np.int64]
Owner = TypeVar("Owner")


@dataclass(frozen=True)
class Request:
    """Every seed of every cell, given by its key, in so many `parts`."""

    cells: tuple[str, ...]
    seeds: range
    parts: int

    def shares(self) -> Iterator[tuple[str, Seeds, Seeds]]:
        """Each cell, with its seeds and the part, from 1, that each belongs to.

        The seeds are dealt out in turn, each with all its cells. Those of an incomplete last round are
        dealt cell by cell, so the parts differ by one network at most.
        """
        offsets = np.arange(len(self.seeds))
        left_over = len(offsets) % self.parts
        is_left_over = offsets >= len(offsets) - left_over
        for rank, key in enumerate(sorted(self.cells)):
            yield (
                key,
                self.seeds.start + offsets,
                (offsets + is_left_over * rank * left_over) % self.parts + 1,
            )

    def to_json(self) -> dict[str, Any]:
        return {
            "cells": sorted(self.cells),
            "seeds": [self.seeds.start, self.seeds.stop],
            "parts": self.parts,
        }

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        return cls(tuple(map(str, value["cells"])), range(*value["seeds"]), max(1, int(value["parts"])))


def united(asked: Iterable[tuple[Owner, range | Seeds]]) -> dict[Owner, Seeds]:
    """The seeds of each cell, or the like, which may be asked for more than once."""
    seeds: dict[Owner, Seeds] = {}
    for cell, each in asked:
        seeds[cell] = np.union1d(seeds.get(cell, np.array(each)), np.array(each))
    return seeds
