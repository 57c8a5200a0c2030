"""Narrows crossovers by training where they are. It is a function of the outcomes alone, so it can resume.

A search adds pairs of cells around a crossover until it is known to lie between two of them. Its choices
depend on its own seeds, so the final interval comes from fresh ones, on one last pair.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from tunnelmap.analysis.stats.crossing import crossings, log_odds
from tunnelmap.analysis.stats.resampling import Sums, resampled, summarised
from tunnelmap.arrays import Flags, Floats

Curve = TypeVar("Curve", bound=Hashable)
# From the wanted (curve, α, seeds), whether each of those networks is closed.
Measure = Callable[[Sequence[tuple[Curve, float, range]]], Sequence[Flags]]

MAX_FRESH_SEEDS = 50_000
_SEARCH_ROUNDS = 4
_LEAST_SEEDS = 64
# In log odds, a pair sits this far on each side: at rates of a third and two thirds.
_PAIR_ODDS = 0.7
_SIDES = ("lower", "upper")


class Interval(NamedTuple):
    """In log10 α."""

    estimate: float
    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low if math.isfinite(self.high - self.low) else math.inf


_UNKNOWN = Interval(math.nan, -math.inf, math.inf)


@dataclass
class Crossover(Generic[Curve]):
    """`fresh` is from the `seeds` at the two α of `pair`, which lie `reach` decades from the `searched`."""

    curve: Curve
    side: str
    searched: Interval
    reach: float
    fresh: Interval = _UNKNOWN
    seeds: range = range(0)

    @property
    def pair(self) -> tuple[float, float]:
        low, high = (float(f"{10 ** (self.searched.estimate + k * self.reach):.3g}") for k in (-1, 1))
        return low, high

    def is_confirmed(self, width: float) -> bool:
        (low, high), fresh = np.log10(self.pair), self.fresh
        agrees = fresh.low <= self.searched.high and self.searched.low <= fresh.high
        return bool(agrees and low <= fresh.estimate <= high and fresh.width <= width)


def refine(
    grid: dict[Curve, list[float]], seeds: range, width: float, measure: Measure[Curve]
) -> list[Crossover[Curve]]:
    """`grid` has each curve's values of α, and `width` is in decades."""
    known: dict[Curve, dict[float, Flags]] = {curve: {} for curve in grid}
    wanted = [(curve, alpha, seeds) for curve, alphas in grid.items() for alpha in alphas]
    count, found = len(seeds), list[Crossover[Curve]]()
    for rounds_left in range(_SEARCH_ROUNDS, -1, -1):
        for (curve, alpha, _), closed in zip(wanted, measure(wanted), strict=True):
            known[curve][alpha] = closed
        found = [each for curve in grid for each in _located(curve, known[curve], grid[curve], width)]
        vague = [each for each in found if each.searched.width > 1.5 * each.reach]
        if not vague or not rounds_left:
            break
        count = max(2 * count, _LEAST_SEEDS)
        wanted = [
            (each.curve, alpha, range(seeds.start, seeds.start + count))
            for each in vague
            for alpha in each.pair
        ]
    for each in found:
        each.seeds = range(seeds.start + count, seeds.start + count + _LEAST_SEEDS)
    _confirm(found, width, measure)
    return found


def _located(
    curve: Curve, known: dict[float, Flags], grid: list[float], width: float
) -> Iterator[Crossover[Curve]]:
    alphas = sorted(known)
    x, sums = np.log10(alphas), _sums([known[alpha] for alpha in alphas])
    odds = log_odds(sums)
    for side, draws in zip(_SIDES, crossings(x, sums), strict=True):
        if math.isfinite(draws[0]):
            # The slope comes from the grid, whose steps are long enough to show it through the noise.
            coarse = np.flatnonzero(np.isin(alphas, grid))
            ends = coarse[
                np.clip(np.searchsorted(x[coarse], draws[0]), 1, len(coarse) - 1) + np.array([-1, 0])
            ]
            slope = abs(np.diff(odds[ends, 0]) / np.diff(x[ends])).item()
            # The error of a straight line grows with the square of the reach, so that keeps to the width.
            reach = max(min(_PAIR_ODDS / max(slope, 1e-9), 0.6 * math.sqrt(width)), 0.01)
            yield Crossover(curve, side, _interval(draws), reach)


def _confirm(found: list[Crossover[Curve]], width: float, measure: Measure[Curve]) -> None:
    while found:
        closed = measure([(each.curve, alpha, each.seeds) for each in found for alpha in each.pair])
        for index, each in enumerate(found):
            each.fresh = _between(
                np.log10(each.pair), log_odds(_sums(closed[2 * index : 2 * index + 2])), each.side
            )
        found = [each for each in found if each.fresh.width > width and _is_worth_more(each)]
        for each in found:
            growth = min(max(1.05 * (each.fresh.width / width) ** 2, 1.1), 3)
            count = min(16 * math.ceil(len(each.seeds) * growth / 16), MAX_FRESH_SEEDS)
            each.seeds = range(each.seeds.start, each.seeds.start + count)


def _is_worth_more(crossover: Crossover[Curve]) -> bool:
    """Not once it is clear that the pair misses the crossover, or that the rate is flat between them."""
    (low, high), fresh, count = np.log10(crossover.pair), crossover.fresh, len(crossover.seeds)
    is_flat = count > 32 * _LEAST_SEEDS and fresh.width == math.inf
    return bool(count < MAX_FRESH_SEEDS and not is_flat and fresh.low <= high and low <= fresh.high)


def _between(x: Floats, odds: Floats, side: str) -> Interval:
    """Where the line through two cells passes 0. A draw that slopes the wrong way puts it nowhere."""
    with np.errstate(divide="ignore", invalid="ignore"):
        draws = x[0] - odds[0] * (x[1] - x[0]) / (odds[1] - odds[0])
    is_wrong = (odds[1] - odds[0]) * (1 if side == "lower" else -1) <= 0
    return _interval(np.where(is_wrong, np.where(np.arange(len(draws)) % 2, np.inf, -np.inf), draws))


def _sums(closed: Sequence[Flags]) -> Sums:
    """Of cells whose seeds begin alike."""
    groups = np.repeat(np.arange(len(closed)), [len(each) for each in closed])
    seeds = np.concatenate([np.arange(len(each)) for each in closed])
    return resampled(groups, seeds, np.concatenate(closed))


def _interval(draws: Floats) -> Interval:
    return Interval(*map(float, summarised("", draws).values()))
