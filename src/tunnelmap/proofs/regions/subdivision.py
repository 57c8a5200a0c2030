"""A tree of boxes that answers whether an anchor's region reaches the boundary.

Boxes are surely inner, surely outer or unknown. If inner boxes join the anchor to the boundary, there is a
tunnel. If inner and unknown boxes together do not, the region is closed. Two floods ask this at ever finer
resolutions. They split only the unknown boxes that they run into, and the tree is kept for later questions.
"""

import ctypes
import functools
from collections.abc import Sequence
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
    row_length,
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


@functools.lru_cache(maxsize=64)
def _seedling(*anchor: float) -> Floats:
    """The rows of the anchor, of the sides of the boundary, and of box 0."""
    dim = len(anchor)
    rows = np.zeros((2 + 2 * dim, row_length(dim)))
    floats, integers = _parts(rows, dim)
    floats[0, CENTRE:], floats[1:, RADIUS], floats[-1, LOW], floats[-1, HIGH] = anchor, 1, -np.inf, np.inf
    for face in range(2 * dim):
        floats[-2 - face, CENTRE + face // 2] = 2 if face % 2 else -2
        integers[-1, NEIGHBOURS + face] = -1 - face
    return rows


def _parts(rows: Floats, dim: int) -> tuple[Floats, NDArray[np.int32]]:
    return rows[:, : CENTRE + dim], rows.view(np.int32)[:, 2 * (CENTRE + dim) :]


@functools.lru_cache(maxsize=64)
def _placed(*rows: tuple[float, ...]) -> tuple[ctypes.Array[ctypes.c_double], list[float]]:
    """A flood's `frame`, and the anchor in the cube ±1, from a domain's centre and half, and the anchor."""
    centre, half, anchor = np.array(rows, float)
    domain = Domain(centre, half)
    frame = [*centre, *half, *domain.overlap]
    return (ctypes.c_double * len(frame))(*frame), domain.in_cube(anchor).tolist()


class Subdivision:
    """The boxes alone. It starts with the whole cube, which is box 0."""

    def __init__(self, anchor: Sequence[float]) -> None:
        self.dim, self._state, self._rows = len(anchor), Flood(count=1), _seedling(*anchor)
        self._address, self._before = ctypes.addressof(self._state), 1 + 2 * self.dim
        self._reserve(2 * _FIRST_TURN)

    def __len__(self) -> int:
        return int(self._state.count)

    def split(self, boxes: Ids) -> Floats:
        """Halves these leaves along every axis, and returns the centres of the new boxes."""
        first, boxes = len(self), np.ascontiguousarray(boxes, np.int64)
        if (needed := first + (len(boxes) << self.dim)) > self._state.capacity:
            self._reserve(2 * needed)
        splitting(self.dim)(self._address, address_of(boxes), len(boxes))
        return self._own()[0][first:, CENTRE:]

    def boxes(self) -> Boxes:
        floats, integers = self._own()
        centres, radii = floats[:, CENTRE:], floats[:, RADIUS]
        eldest, neighbours = integers[:, ELDEST].astype(np.int64), integers[:, NEIGHBOURS:].astype(np.int64)
        own, faces = np.nonzero(neighbours >= 0)
        while len(own):
            other = neighbours[own, faces]
            has_been_split = (eldest[other] > 0) & (radii[other] > radii[own])
            own, faces, other = own[has_been_split], faces[has_been_split], other[has_been_split]
            neighbours[own, faces] = eldest[other] + (centres[own] > centres[other]) @ 2 ** np.arange(
                self.dim
            )
        return Boxes(centres, radii, floats[:, LOW], floats[:, HIGH], eldest == 0, neighbours)

    def _own(self) -> tuple[Floats, NDArray[np.int32]]:
        """The floats and the integers of the boxes."""
        return _parts(self._rows[self._before :][: len(self)], self.dim)

    def _reserve(self, capacity: int) -> None:
        used, pitch = self._before + len(self), row_length(self.dim)
        old, self._rows = self._rows, np.empty((self._before + capacity, pitch))
        self._rows[:used] = old[:used]
        self._state.capacity, self._state.boxes = capacity, address_of(self._rows) + 8 * pitch * self._before


class FloodedSubdivision(Subdivision):
    """A question may take the tree up to `limit` boxes. Without `bounds`, a subclass must split them."""

    def __init__(self, bounds: LogitBounds | None, domain: Domain, anchor: Floats) -> None:
        self._frame, in_cube = _placed(*[tuple(each.tolist()) for each in (*domain, anchor)])
        super().__init__(in_cube)
        self._bounds, self._kernel, state = bounds, asking(self.dim), self._state
        # Floods start at the boundary, since the wall is mostly found sooner where the logit is flatter.
        state.least_radius, state.first_turn = _FIRST_RADIUS, _FIRST_TURN
        state.frame = ctypes.addressof(self._frame)
        state.bounds = ctypes.addressof(bounds.runner.call) if bounds else 0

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
        # One step of a flood adds no more than these to a stack before it looks at the room.
        stack, at_once = state.room + 2**self.dim + 2 * self.dim, 2 * ROW + 2**self.dim
        self._memory = np.empty(2 * stack + 2 * at_once * (1 + self.dim))
        state.stack = address_of(self._memory)
        state.waiting = state.stack + 8 * stack
        state.results = state.waiting + 8 * stack
        state.places = state.results + 8 * 2 * at_once
