"""A tree of boxes that answers whether an anchor's region reaches the boundary.

Boxes are surely inner, surely outer or unknown. If inner boxes join the anchor to the boundary, there is a
tunnel. If inner and unknown boxes together do not, the region is closed. Two floods ask this at ever finer
resolutions. They split only the unknown boxes that they run into, and the tree is kept for later questions.
"""

import ctypes
import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunnelmap.arrays import Flags, Floats, Ids
from tunnelmap.networks.domain import Domain
from tunnelmap.proofs.bounds.affine import ROW
from tunnelmap.proofs.bounds.flow import LogitBounds
from tunnelmap.proofs.outcome import Outcome
from tunnelmap.proofs.regions.flood import (
    CENTRE,
    ELDEST,
    HIGH,
    LOW,
    NEIGHBOURS,
    RADIUS,
    Ending,
    Flood,
    flooding,
    splitting,
)

_FIRST_RADIUS, _LEAST_RADIUS = 2.0**-2, 2.0**-43
# A flood from one end may add this many boxes before the other end has a turn. Then both get twice as many.
_FIRST_TURN = 4096
# What a hopeful flood proves if it is blocked, and what a wary one proves if it gets through.
_PROOFS = {True: (Ending.BLOCKED, Outcome.CLOSED), False: (Ending.THROUGH, Outcome.TUNNEL)}


class Answer(NamedTuple):
    """The barrier is at least `height` if the outcome is closed, and at most that if it is a tunnel."""

    outcome: Outcome
    height: float = np.nan


class Boxes(NamedTuple):
    """Every box of a tree, by number, in the cube ±1.

    Across each face lies the smallest box that is no smaller, or a negative number for the boundary.
    """

    centres: Floats
    radii: Floats
    low: Floats
    high: Floats
    is_leaf: Flags
    neighbours: Ids


@functools.cache
def _seedling(dim: int) -> tuple[Floats, NDArray[np.int32]]:
    """The floats and the integers of the anchor, of the sides of the boundary, and of box 0."""
    floats = np.zeros((2 + 2 * dim, CENTRE + dim))
    integers = np.zeros((2 + 2 * dim, NEIGHBOURS + 2 * dim), np.int32)
    floats[1:, RADIUS], floats[-1, LOW], floats[-1, HIGH] = 1, -np.inf, np.inf
    for face in range(2 * dim):
        floats[-2 - face, CENTRE + face // 2] = 2 if face % 2 else -2
        integers[-1, NEIGHBOURS + face] = -1 - face
    return floats, integers


class Subdivision:
    """The boxes alone. It starts with the whole cube, which is box 0."""

    def __init__(self, anchor: Floats) -> None:
        self.dim, self._state = len(anchor), Flood(count=1)
        self._address, self._before = ctypes.addressof(self._state), 1 + 2 * self.dim
        self._floats, self._integers = _seedling(self.dim)
        self._reserve(2 * _FIRST_TURN)
        self._floats[0, CENTRE:] = anchor

    def __len__(self) -> int:
        return int(self._state.count)

    def split(self, boxes: Ids) -> Floats:
        """Halves these leaves along every axis, and returns the centres of the new boxes."""
        first, boxes = len(self), np.ascontiguousarray(boxes, np.int64)
        if (needed := first + (len(boxes) << self.dim)) > self._capacity:
            self._reserve(2 * needed)
        splitting(self.dim)(self._address, boxes.ctypes.data, len(boxes))
        return self._own()[first:, CENTRE:]

    def boxes(self) -> Boxes:
        floats, integers = self._own(), self._integers[self._before :][: len(self)].astype(np.int64)
        centres, radii = floats[:, CENTRE:], floats[:, RADIUS]
        eldest, neighbours = integers[:, ELDEST], integers[:, NEIGHBOURS:]
        own, faces = np.nonzero(neighbours >= 0)
        while len(own):
            other = neighbours[own, faces]
            has_been_split = (eldest[other] > 0) & (radii[other] > radii[own])
            own, faces, other = own[has_been_split], faces[has_been_split], other[has_been_split]
            neighbours[own, faces] = eldest[other] + (centres[own] > centres[other]) @ 2 ** np.arange(
                self.dim
            )
        return Boxes(centres, radii, floats[:, LOW], floats[:, HIGH], eldest == 0, neighbours)

    def _own(self) -> Floats:
        return self._floats[self._before :][: len(self)]

    def _are_leaves(self) -> Flags:
        return np.asarray(self._integers[self._before :][: len(self), ELDEST] == 0)

    def _reserve(self, capacity: int) -> None:
        self._capacity, used = capacity, self._before + len(self)
        for name in ("floats", "integers"):
            old = getattr(self, f"_{name}")
            new = np.empty((self._before + capacity, old.shape[1]), old.dtype)
            new[:used] = old[:used]
            setattr(self, f"_{name}", new)
            setattr(self._state, name, new.ctypes.data + self._before * new.strides[0])


class FloodedSubdivision(Subdivision):
    """A question may take the tree up to `limit` boxes. Without `bounds`, a subclass must split them."""

    def __init__(self, bounds: LogitBounds | None, domain: Domain, anchor: Floats) -> None:
        super().__init__(domain.in_cube(anchor))
        self._bounds, self._flood, self._state.least_radius = bounds, flooding(self.dim), _FIRST_RADIUS
        # The wall around the anchor is mostly found sooner from outside, where the logit is flatter.
        self._starts_at_anchor = [False, False]
        most, state = 2 * ROW + 2**self.dim, self._state
        self._memory = np.empty(3 * self.dim + 2 * (self.dim + 1) * most)
        self._memory[: 3 * self.dim].reshape(3, -1)[:] = domain.centre, domain.half, domain.radii(0)
        state.frame = self._memory.ctypes.data
        state.bounds = ctypes.addressof(bounds.runner.call) if bounds else 0
        state.results = state.frame + 8 * 3 * self.dim
        state.places = state.results + 8 * 2 * most

    def ask(self, inner_below: float, outer_from: float, limit: int) -> Answer:
        """Whether there is a tunnel below the first level, or a closed region at the second."""
        self._state.inner_below, self._state.outer_from = inner_below, outer_from
        while True:
            for is_hopeful, (proof, outcome) in _PROOFS.items():
                if (ending := self._from_either_end(is_hopeful, limit)) == proof:
                    return Answer(outcome, self._state.height)
                if ending == Ending.FULL:
                    return Answer(Outcome.UNDECIDED)
            if self._state.least_radius <= _LEAST_RADIUS:
                return Answer(Outcome.UNDECIDED)
            self._state.least_radius /= 2

    def outline(self, level: float, limit: int) -> None:
        """Finds the wall around a closed region again from within, so that it lies close to the region."""
        self._starts_at_anchor, self._state.least_radius = [True, True], _FIRST_RADIUS
        self.ask(level, level, limit)

    def _from_either_end(self, is_hopeful: bool, limit: int) -> int:
        """Both ends give the same answer, but one may need far fewer boxes for it."""
        state, turn = self._state, _FIRST_TURN
        state.is_hopeful = is_hopeful
        while True:
            for _ in range(2):
                state.limit = min(state.count + turn, limit)
                if state.limit > self._capacity:
                    self._reserve(min(2 * state.limit, limit))
                state.mark, state.from_anchor = state.mark + 1, self._starts_at_anchor[is_hopeful]
                self._flood(self._address)
                if state.ending != Ending.FULL or state.limit == limit:
                    return int(state.ending)
                self._starts_at_anchor[is_hopeful] ^= True
            turn *= 2

    def _reserve(self, capacity: int) -> None:
        super()._reserve(capacity)
        state = self._state
        state.room = 2 * self.dim * capacity
        # One step of a flood adds no more than these before it looks at the room.
        self._stacks = np.empty((2, state.room + 2**self.dim + 2 * self.dim, 2), np.int32)
        state.stack = self._stacks.ctypes.data
        state.waiting = state.stack + self._stacks.strides[0]
