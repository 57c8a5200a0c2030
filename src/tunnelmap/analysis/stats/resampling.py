"""The bootstrap over seeds. Cells share their seeds, so a seed is drawn with all of its networks."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tunnelmap.arrays import Floats

DRAWS = 1000
_ENTRIES_AT_ONCE = 2**22


class Sums(NamedTuple):
    """Arrays (groups, 1 + DRAWS): of the networks as they are, then of each resample."""

    values: Floats
    counts: Floats

    @property
    def means(self) -> Floats:
        with np.errstate(invalid="ignore"):
            return self.values / self.counts


def resampled(groups: NDArray[np.int64], seeds: ArrayLike, values: ArrayLike) -> Sums:
    """The sum and the number of each group's values, NaN left out. The same input gives the same draws."""
    distinct, columns = np.unique(np.asarray(seeds), return_inverse=True)
    numbers, size = np.asarray(values, float), len(distinct)
    shape, places = (groups.max() + 1, size), groups * size + columns
    by_seed = np.vstack(
        [
            np.bincount(places, part, shape[0] * size).reshape(shape)
            for part in (np.nan_to_num(numbers), ~np.isnan(numbers))
        ]
    )
    random, step = np.random.default_rng(0), max(1, _ENTRIES_AT_ONCE // size)
    parts = [by_seed.sum(axis=1, keepdims=True)]
    for start in range(0, DRAWS, step):
        count = min(step, DRAWS - start)
        drawn = random.integers(size, size=(count, size)) + size * np.arange(count)[:, None]
        times = np.bincount(drawn.ravel(), minlength=count * size).reshape(count, size)
        parts.append(by_seed @ times.T.astype(float))
    return Sums(*np.split(np.hstack(parts), 2))


def summarised(name: str, draws: Floats) -> dict[str, Floats]:
    """The estimate and the 95% percentile interval along the last axis, passing over draws that are NaN."""
    ordered = np.sort(draws[..., 1:], axis=-1)
    last = np.maximum((~np.isnan(ordered)).sum(axis=-1, keepdims=True) - 1, 0)
    margin = (0.025 * last).astype(int)
    low, high = (np.take_along_axis(ordered, place, -1)[..., 0] for place in (margin, last - margin))
    return {name: draws[..., 0], f"{name}_low": low, f"{name}_high": high}
