"""Cuts centre + Σ tₖ spansₖ, for all t in [−1, 1], into pieces on which balls can tell."""

from collections.abc import Iterator, Sequence
from typing import Any

from flint import arb

from tunnelmap.checker.balls import CannotCheckError, Enclosure

_MOST_PIECES = 50_000

Vector = Sequence[Any]


class RefutedError(Exception):
    """The evidence does not show what it should. The message says how."""


class Pieces:
    """The pieces of one verdict, which share a budget."""

    def __init__(self) -> None:
        self._left, self._is_to_be_halved = _MOST_PIECES, False

    def of(self, centre: Vector, spans: Sequence[Vector]) -> Iterator[tuple[Vector, Sequence[Vector]]]:
        """The whole, and the two halves of each piece after which `halve` was called."""
        waiting = [(centre, spans, 0)]
        while waiting:
            self._left -= 1
            if self._left < 0:
                raise CannotCheckError(f"its evidence needs over {_MOST_PIECES:,} pieces")
            centre, spans, halvings = waiting.pop()
            self._is_to_be_halved = False
            yield centre, spans
            if self._is_to_be_halved:
                if not spans:
                    raise CannotCheckError("a slope is too near 0")
                k = halvings % len(spans)
                half = [each / 2 for each in spans[k]]
                halves = [*spans[:k], half, *spans[k + 1 :]]
                waiting += [(moved(centre, half, sign), halves, halvings + 1) for sign in (-1, 1)]

    def halve(self) -> None:
        self._is_to_be_halved = True


def over(centre: Vector, spans: Sequence[Vector]) -> list[Enclosure]:
    """The coordinates of a piece, as functions of its parameters."""
    return [
        Enclosure(x, sum((s * arb(0, 1) for s in own), x), own)
        for x, own in zip(centre, zip(*spans, strict=True), strict=True)
    ]


def moved(point: Vector, offset: Vector, sign: int) -> list[Any]:
    return [x + sign * each for x, each in zip(point, offset, strict=True)]
