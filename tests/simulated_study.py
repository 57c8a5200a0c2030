"""Studies whose true crossovers are known, and whose cells are correlated through their seeds."""

from statistics import NormalDist

import numpy as np
import pandas as pd

from tunnelmap.analysis.stats.refinement import MAX_FRESH_SEEDS

ALPHAS = 10 ** np.linspace(-2, 2, 17)
quantile = np.vectorize(NormalDist().inv_cdf)


def chance(alpha, lower=0.07, upper=3.0, ceiling=0.95):
    """As in real studies: a plateau below 1, and flanks of unequal slope that are no straight log odds."""
    rise, fall = (np.asarray(alpha) / lower) ** 2.4, (upper / np.asarray(alpha)) ** 1.8
    odds = np.minimum(rise, fall) / (2 * ceiling - 1)
    return ceiling * odds / (1 + odds)


def closed(random, shared, rate, correlation=0.5):
    """`shared` is each seed's own luck."""
    luck = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * random.standard_normal(
        np.shape(rate * shared)
    )
    return luck < quantile(np.clip(rate, 1e-12, 1 - 1e-12))


def study(number, cells, seeds=128, correlation=0.5):
    """`cells` is a frame of settings with each cell's true `rate`."""
    random = np.random.default_rng(number)
    flags = closed(random, random.standard_normal(seeds), cells["rate"].to_numpy()[:, None], correlation)
    rows = cells.drop(columns="rate").iloc[np.repeat(range(len(cells)), seeds)].reset_index(drop=True)
    return rows.assign(
        seed=np.tile(range(seeds), len(cells)), outcome=np.where(flags.ravel(), "closed", "tunnel")
    )


def curve(alphas=ALPHAS, **truth):
    return pd.DataFrame({"alpha": alphas, "rate": chance(alphas, **truth)})


def by_depth(exponent, depths=(2, 5, 10, 20)):
    return pd.concat(curve(lower=0.4 * depth**-exponent).assign(depth=depth) for depth in depths)


class Oracle:
    """Answers a refinement from the truth of each curve, and counts the networks that it was asked for."""

    def __init__(self, number, truths):
        self.random, self.truths, self.known = np.random.default_rng(number), truths, {}
        self.shared = self.random.standard_normal(MAX_FRESH_SEEDS + 1000)
        self.asked = []

    def __call__(self, wanted):
        self.asked.append(wanted)
        for curve, alpha, _ in wanted:
            if (curve, alpha) not in self.known:
                self.known[curve, alpha] = closed(self.random, self.shared, self.truths[curve](alpha))
        return [self.known[curve, alpha][seeds.start : seeds.stop] for curve, alpha, seeds in wanted]

    @property
    def networks(self):
        return len(
            {(curve, alpha, seed) for each in self.asked for curve, alpha, seeds in each for seed in seeds}
        )
