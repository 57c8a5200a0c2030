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
from tunnelmap.jit.lanes import address_of
from tunnelmap.networks.domain import Domain
from tunnelmap.proofs.bounds.affine import ROW
from tunnelmap.proofs.bounds.flow import LogitBounds
from tunnelmap.proofs.outcome import Outcome
from tunnelmap.proofs.regions.asking import Answer, asking
from tunnelmap.proofs.regions.flood import (
    CENTRE,
    ELDEST,
    HIGH,
    LOW,
    NEIGHBOURS,
    RADIUS,
    Flood,
    splitting,
)

_FIRST_RADIUS = 2.0**-2
# A flood from one end may add this many boxes before the other end has a turn.
_FIRST_TURN = 4096
_OUTCOMES: dict[int, Outcome] = {
    Answer.CLOSED: Outcome.CLOSED,
    Answer.TUNNEL: Outcome.TUNNEL,
    Answer.UNDECIDED: Outcome.UNDECIDED,
}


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
        if (needed := first + (len(boxes) << self.dim)) > self._state.capacity:
            self._reserve(2 * needed)
        splitting(self.dim)(self._address, address_of(boxes), len(boxes))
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
        self._state.capacity, used = capacity, self._before + len(self)
        for name in ("floats", "integers"):
            old = getattr(self, f"_{name}")
            new = np.empty((self._before + capacity, old.shape[1]), old.dtype)
            new[:used] = old[:used]
            setattr(self, f"_{name}", new)
            setattr(self._state, name, address_of(new) + self._before * new.strides[0])


class FloodedSubdivision(Subdivision):
    """A question may take the tree up to `limit` boxes. Without `bounds`, a subclass must split them."""

    def __init__(self, bounds: LogitBounds | None, domain: Domain, anchor: Floats) -> None:
        super().__init__(domain.in_cube(anchor))
        most, state = 2 * ROW + 2**self.dim, self._state
        self._bounds, self._kernel = bounds, asking(self.dim)
        # Floods start at the boundary, since the wall is mostly found sooner where the logit is flatter.
        state.least_radius, state.first_turn = _FIRST_RADIUS, _FIRST_TURN
        self._memory = np.empty(3 * self.dim + 2 * (self.dim + 1) * most)
        self._memory[: 3 * self.dim] = (
            *domain.centre.tolist(),
            *domain.half.tolist(),
            *domain.overlap.tolist(),
        )
        state.frame = address_of(self._memory)
        state.bounds = ctypes.addressof(bounds.runner.call) if bounds else 0
        state.results = state.frame + 8 * 3 * self.dim
        state.places = state.results + 8 * 2 * most

    def ask(self, inner_below: float, outer_from: float, limit: int) -> tuple[Outcome, float]:
        """Whether there is a tunnel below the first level, or a closed region at the second.

        The barrier is at least the number that follows if the outcome is closed, and at most that if it is
        a tunnel.
        """
        state = self._state
        state.inner_below, state.outer_from, state.budget = inner_below, outer_from, limit
        state.is_hopeful, state.turns, state.is_narrowing = 1, 0, 0
        state.ready_radius = 0 if self._bounds else np.inf
        return _OUTCOMES[self._answer(Answer.OPEN)], state.height

    def narrowed(self, low: float, high: float, tolerance: float, limit: int) -> tuple[float, float]:
        """Bounds on the barrier within `low` and `high`, and as close as the tolerance if `limit` allows."""
        state = self._state
        state.low, state.high, state.tolerance = low, high, tolerance
        state.budget, state.is_narrowing = limit, 1
        self._answer(Answer.TO_ASK)
        return state.low, state.high

    def _answer(self, first: Answer) -> int:
        state = self._state
        state.answer = first
        while True:
            self._kernel(self._address)
            if state.answer != Answer.UNREADY:
                return int(state.answer)
            if not self._get_ready():
                return Answer.UNDECIDED
            if state.limit > state.capacity:
                self._reserve(min(2 * state.limit, state.budget))
            state.answer = Answer.OPEN

    def outline(self, level: float, limit: int) -> None:
        """Finds the wall around a closed region again from within, so that it lies close to the region."""
        self._state.from_anchor, self._state.least_radius = 0b11, _FIRST_RADIUS
        self.ask(level, level, limit)

    def _get_ready(self) -> bool:
        """Does what must come before floods of the present `least_radius`. False if the budget is spent."""
        return True

    def _reserve(self, capacity: int) -> None:
        super()._reserve(capacity)
        state = self._state
        state.room = 2 * self.dim * capacity
        # One step of a flood adds no more than these before it looks at the room.
        self._stacks = np.empty((2, state.room + 2**self.dim + 2 * self.dim, 2), np.int32)
        state.stack = address_of(self._stacks)
        state.waiting = state.stack + self._stacks.strides[0]
