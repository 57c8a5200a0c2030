"""Random numbers that depend on a generator's bits alone, and on no maths library.

They are NumPy's own `uniform` and `standard_normal` up to rounding, and use up the same bits, so a seed has
the points and the starting weights that the studies of all releases had.
"""

import functools
import math
from decimal import Context, Decimal, localcontext
from typing import Any

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.graph.reproducible import exp, log

_LAYERS = 256
# Where the tail starts, and the area of a layer, if that many layers of equal area are to cover exp(−x²/2).
_TAIL, _AREA = "3.654152885361008771645429720", "0.004928673233974655347361775"


def uniform(random: np.random.Generator, low: Any, high: Any, shape: Any) -> Floats:
    draws: Floats = low + (high - low) * random.random(shape)
    return draws


def normal(random: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    """Standard normal numbers, by Marsaglia and Tsang's ziggurat.

    A word of 64 bits picks a layer, a sign and a place along the layer. Nearly always that place lies
    under the next layer too, and is the result. Otherwise the words after it decide.
    """
    widths, inner_widths, _ = _ziggurat()
    found = np.empty(0)
    # Each number takes at least one word, so none is drawn in vain.
    while missing := math.prod(shape) - len(found):
        words = random.bit_generator.random_raw(missing)
        layers, places = words & 0xFF, words >> 9 & 2**52 - 1
        sizes = places * 2.0**-52 * widths[layers]
        numbers, is_kept = np.where(words >> 8 & 1, -sizes, sizes), np.ones(missing, bool)
        for index in np.flatnonzero(sizes >= inner_widths[layers]).tolist():
            if is_kept[index]:
                following = _Following(random, words[index + 1 :])
                numbers[index] = _at_the_edge(
                    numbers[index], int(layers[index]), int(places[index]), following
                )
                is_kept[index + 1 : index + 1 + following.taken] = False
        found = np.append(found, numbers[is_kept & ~np.isnan(numbers)])
    return found.reshape(shape)


class _Following:
    """Uniform numbers from the words that are already drawn, and then from new ones."""

    def __init__(self, random: np.random.Generator, words: Any) -> None:
        self._random, self._words, self.taken = random, words, 0

    def take(self) -> float:
        self.taken += 1
        if self.taken > len(self._words):
            return self._random.random()
        return (int(self._words[self.taken - 1]) >> 11) * 2.0**-53


def _at_the_edge(number: float, layer: int, place: int, following: _Following) -> float:
    """The number if a random height in its layer is under the curve, and else NaN. Layer 0 has the tail."""
    heights, start = _ziggurat()[2], float(_TAIL)
    if layer:
        height = heights[layer] + (heights[layer - 1] - heights[layer]) * following.take()
        return number if height < exp(-0.5 * number * number) else math.nan
    while True:
        beyond = -float(log(1 - following.take())) / start
        if -2 * log(1 - following.take()) > beyond * beyond:
            return -(start + beyond) if place >> 8 & 1 else start + beyond


@functools.cache
def _ziggurat() -> tuple[Floats, Floats, Floats]:
    """Each layer's width, the width of the layer above it, and the height of its foot.

    Layer 0 is the lowest, and has the peak's height for layer 1, from which the others count downward.
    """
    with localcontext(Context(prec=28)):
        widths, area = [Decimal(_TAIL)], Decimal(_AREA)
        heights = [(-widths[0] * widths[0] / 2).exp()]
        for _ in range(_LAYERS - 2):
            heights.append(heights[-1] + area / widths[-1])
            widths.append((-2 * heights[-1].ln()).sqrt())
        own = [area / heights[0], *reversed(widths)]
    above = [widths[0], 0, *own[1:-1]]
    return np.array(own, float), np.array(above, float), np.array([1, *reversed(heights)], float)
