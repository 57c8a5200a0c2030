"""Writes the code that floods a subdivision and splits the boxes in its way, and a kernel that only splits.

Coordinates are those of the cube ±1, where they are exact. Faces are numbered 2 · axis, plus 1 on the upper
side. Across each face a box has a neighbour that is no smaller. Boxes with negative numbers stand for the
sides of the boundary, and the last of them for the anchor.
"""

import ctypes
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import Any

from tunnelmap.jit.code import ENTRY, FLOAT64, INT32, INT64, Code, Memory
from tunnelmap.jit.lanes import Lanes, at_least, at_most, where
from tunnelmap.jit.targets import HostKernel
from tunnelmap.proofs.bounds import affine
from tunnelmap.proofs.bounds.affine import ROW

# A box is a row: these floats, its centre, and then in 32 bits these integers and its neighbours.
RADIUS, LOW, HIGH, CENTRE = range(4)
ELDEST, MARK, NEIGHBOURS = range(3)
SOURCES = (Path(__file__).parent, Path(affine.__file__))


def row_length(dim: int) -> int:
    """Of a box, in floats."""
    return CENTRE + dim + NEIGHBOURS // 2 + dim


class Ending(IntEnum):
    """Of one flood."""

    BLOCKED, THROUGH, FULL = range(3)


_WHOLE = (
    # Addresses. `frame` has the domain's centre, half-widths and overlap, and `bounds` a kernel's call.
    *("boxes", "frame", "bounds", "places", "results", "stack", "waiting"),
    # The boxes that exist, and those that have their own bounds. Then the most that this flood may make,
    # that the question may, and that the memory holds, and the most entries that a stack holds.
    *("count", "bounded", "limit", "budget", "capacity", "room"),
    # `from_anchor` has a bit for a wary flood, and then one for a hopeful one.
    *("first_turn", "turns", "mark", "from_anchor", "is_hopeful", "ending", "answer", "is_narrowing"),
)
_REAL = ("inner_below", "outer_from", "least_radius", "ready_radius", "height", "low", "high", "tolerance")


class Flood(ctypes.Structure):
    """What the floods of a question read and leave.

    A flood runs from the anchor to the boundary, or the other way. A box is settled if it is below
    `inner_below` or at least `outer_from`, and others are split down to `least_radius`. A flood that
    `is_hopeful` passes whatever is not outer, and its `height` is the least lower bound of the boxes that
    stopped it. A wary one passes only inner boxes, and its `height` is their greatest upper bound.

    No flood starts if its `limit` is over the `capacity`, or `least_radius` is under `ready_radius`.
    The barrier lies between `low` and `high`.
    """

    _fields_ = [*((name, ctypes.c_int64) for name in _WHOLE), *((name, ctypes.c_double) for name in _REAL)]


@functools.cache
def splitting(dim: int) -> HostKernel:
    """Takes the address of a `Flood`, and the address and the number of the boxes to split."""
    return HostKernel(f"split-{dim}", lambda: FloodWriter.written(dim, "split_all", 3), SOURCES)


class _Stack:
    """Of boxes that the flood has come to, each with the box that it came from."""

    def __init__(self, memory: Memory) -> None:
        self._memory, self.size = memory, memory.code.variable(0)

    def push(self, box: Lanes | int, source: Lanes | int) -> None:
        self._memory[2 * self.size], self._memory[2 * self.size + 1] = box, source
        self.size += 1

    def pop(self) -> tuple[Lanes, Lanes]:
        self.size += -1
        return self._memory[2 * self.size], self._memory[2 * self.size + 1]


class FloodWriter:
    def __init__(self, code: Code, dim: int, address: Lanes) -> None:
        self.code, self.dim, self.anchor = code, dim, code.integer(-1 - 2 * dim)
        self._fields = {
            name: code.memory(address, INT64 if name in _WHOLE else FLOAT64) + index
            for index, name in enumerate(_WHOLE + _REAL)
        }
        self.at: dict[str, Any] = {name: code.variable(field[0]) for name, field in self._fields.items()}

    @classmethod
    def written(cls, dim: int, method: str, words: int) -> Code:
        """A kernel that runs this method on a `Flood`, whose address is the first of its words."""
        code = Code()
        with code.function(ENTRY, words) as (address, *others):
            writer = cls(code, dim, address)
            getattr(writer, method)(*others)
            for name, field in writer._fields.items():
                field[0] = writer.at[name]
        return code

    def floats(self, box: Lanes) -> Memory:
        return self.code.memory(self.at["boxes"], FLOAT64) + box * row_length(self.dim)

    def integers(self, box: Lanes) -> Memory:
        floats_before = box * row_length(self.dim) + CENTRE + self.dim
        return self.code.memory(self.at["boxes"], INT32) + 2 * floats_before

    def split_all(self, boxes: Lanes, count: Lanes) -> None:
        with self.code.loop(0, count) as index:
            self._split(self.code.memory(boxes, INT64)[index])

    def _split(self, box: Lanes) -> None:
        """The children have their parent's bounds, until they get their own."""
        parent, links, eldest = self.floats(box), self.integers(box), self.at["count"].now()
        links[ELDEST] = eldest
        self.at["count"] += 2**self.dim
        with self.code.loop(0, 2**self.dim) as rank:
            child, own = self.floats(eldest + rank), self.integers(eldest + rank)
            child[RADIUS], child[LOW], child[HIGH] = parent[RADIUS] * 0.5, parent[LOW], parent[HIGH]
            own[ELDEST] = own[MARK] = 0
            for axis in range(self.dim):
                side, mirrored, faces = (rank >> axis) & 1, rank ^ 2**axis, NEIGHBOURS + 2 * axis
                child[CENTRE + axis] = parent[CENTRE + axis] + parent[RADIUS] * (side.to(FLOAT64) - 0.5)
                across = links[faces + side]
                cousins = self.integers(across)[ELDEST]
                has_cousins = (cousins > 0) & self.floats(across)[RADIUS].equals(parent[RADIUS])
                own[faces + side] = where(has_cousins, cousins + mirrored, across)
                own[faces + 1 - side] = eldest + mirrored

    def flood(self) -> None:
        """Depth first. Boxes that have no bounds yet wait, until there are enough to fill the lanes."""
        code, at = self.code, self.at
        self.stack, waiting = (_Stack(code.memory(at[name], INT32)) for name in ("stack", "waiting"))
        self.is_hopeful = at["is_hopeful"] > 0
        self.from_anchor = ((at["from_anchor"] >> at["is_hopeful"]) & 1) > 0
        at["mark"] += 1
        at["ending"].set(Ending.BLOCKED.value)
        at["height"].set(where(self.is_hopeful, at["height"].like(float("inf")), -float("inf")))
        with code.when(self.from_anchor):
            self.stack.push(0, self.anchor)
        with code.when(self.from_anchor ^ 1), code.loop(0, 2 * self.dim) as face:
            self.stack.push(0, -1 - face)
        with self._while(lambda: self.stack.size + waiting.size > 0):
            with self._while(lambda: (self.stack.size > 0) & (at["count"] - at["bounded"] < ROW)):
                box, source = self.stack.pop()
                with code.when(box >= at["bounded"]):
                    waiting.push(box, source)
                with code.when((box < at["bounded"]) & (self.integers(box)[MARK] < at["mark"])):
                    self._come_to(box, source)
                self._end(Ending.FULL, self.stack.size + waiting.size > at["room"])
            with code.when(at["count"] > at["bounded"]):
                self._bound()
            with self._while(lambda: waiting.size > 0):
                self.stack.push(*waiting.pop())

    @contextmanager
    def _while(self, condition: Any) -> Iterator[None]:
        with self.code.repeat(lambda: condition() & self.at["ending"].equals(Ending.BLOCKED.value)):
            yield

    def _end(self, ending: Ending, condition: Lanes) -> None:
        self.at["ending"].set(where(condition, ending.value, self.at["ending"]))

    def _come_to(self, box: Lanes, source: Lanes) -> None:
        code, at, own, links = self.code, self.at, self.floats(box), self.integers(box)
        is_inner, is_outer = own[HIGH] < at["inner_below"], own[LOW] >= at["outer_from"]
        is_whole = is_inner | is_outer | (links[ELDEST].equals(0) & (own[RADIUS] <= at["least_radius"]))
        passes = where(self.is_hopeful, is_outer ^ 1, is_inner)
        with code.when(is_whole ^ 1):
            self._end(Ending.FULL, links[ELDEST].equals(0) & (at["count"] + 2**self.dim > at["limit"]))
            with code.when(links[ELDEST].equals(0) & (at["count"] + 2**self.dim <= at["limit"])):
                self._split(box)
            with code.when(links[ELDEST] > 0):
                self._enter(box, source)
        with code.when(is_whole):
            links[MARK] = at["mark"]
            lowest = where(passes, at["height"], at_most(at["height"], own[LOW]))
            highest = where(passes, at_least(at["height"], own[HIGH]), at["height"])
            at["height"].set(where(self.is_hopeful, lowest, highest))
        with code.when(is_whole & passes):
            self._leave(box)

    def _enter(self, box: Lanes, source: Lanes) -> None:
        """The children that touch the source: on both sides of an axis along which it spans their parent."""
        own, other = self.floats(box), self.floats(source)
        free = fixed = self.code.integer(0)
        for axis in range(self.dim):
            offset = other[CENTRE + axis] - own[CENTRE + axis]
            spans = abs(offset) + own[RADIUS] <= other[RADIUS]
            free, fixed = where(spans, free | 2**axis, free), where(offset >= 0.0, fixed | 2**axis, fixed)
        with self.code.loop(0, 2**self.dim) as rank, self.code.when(((rank ^ fixed) | free).equals(free)):
            self.stack.push(self.integers(box)[ELDEST] + rank, source)

    def _leave(self, box: Lanes) -> None:
        """The neighbours that lie toward the goal go on the stack last, and so are tried first."""
        own, anchor = self.floats(box), self.floats(self.anchor)
        offsets = [own[CENTRE + axis] - anchor[CENTRE + axis] for axis in range(self.dim)]
        holds_anchor = functools.reduce(Lanes.__and__, (abs(each) <= own[RADIUS] for each in offsets))
        self._end(Ending.THROUGH, holds_anchor & (self.from_anchor ^ 1))
        for is_toward in (0, 1):
            for axis, offset in enumerate(offsets):
                is_upper = (offset > 0.0) ^ self.from_anchor ^ is_toward
                face = where(is_upper, self.code.integer(2 * axis + 1), 2 * axis)
                across = self.integers(box)[NEIGHBOURS + face]
                self._end(Ending.THROUGH, (across < 0) & self.from_anchor)
                with self.code.when(across >= 0):
                    self.stack.push(across, box)

    def _bound(self) -> None:
        code, at, dim = self.code, self.at, self.dim
        first, count = at["bounded"].now(), at["count"] - at["bounded"]
        places, frame, results = (code.memory(at[name], FLOAT64) for name in ("places", "frame", "results"))
        with code.loop(0, count) as rank:
            own = self.floats(first + rank)
            for axis in range(dim):
                centre, half, overlap = (frame[axis + k * dim] for k in range(3))
                places[rank * dim + axis] = centre + half * own[CENTRE + axis]
                places[(count + rank) * dim + axis] = half * own[RADIUS] + overlap
        function, *fixed = (code.memory(at["bounds"], INT64)[k] for k in range(5))
        code.call(function, [*fixed, at["places"], dim, count, at["results"]])
        with code.loop(0, count) as rank:
            own = self.floats(first + rank)
            own[LOW] = at_least(own[LOW], results[rank])
            own[HIGH] = at_most(own[HIGH], results[((count + (ROW - 1)) & -ROW) + rank])
        at["bounded"].set(at["count"])
