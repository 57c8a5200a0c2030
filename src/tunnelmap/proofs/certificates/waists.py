"""The certificate over waists: a proof that the gradient of any graph vanishes nowhere on the domain.

If the Jacobian from each waist to the next has full row rank, so has their product, the gradient.

A minor of such a Jacobian is a sum over systems of paths that share no node, so it is affine in the slope
along each edge. It keeps one sign over a box of slopes exactly when it has that sign at every corner.
"""

import functools
from typing import NamedTuple

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.graph.derivatives import slopes
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.scalar import ONE, Scalar
from tunnelmap.graph.waists import minors_of, stretches
from tunnelmap.proofs.bounds.program import Runner, program_of
from tunnelmap.proofs.certificates.certificate import CERTIFIED, NOT_APPLICABLE, NOT_CERTIFIED, Certificate

# Further slopes between two waists stay intervals, which is sound but less tight.
_MOST_AT_CORNERS = 8


class _Plan(NamedTuple):
    """`slopes` gives the logit, and then the slopes that vary. These are the inputs of `minors`.

    `ranks` has each slope's place among those of its stretch, and `starts` each stretch's first minor.
    """

    slopes: Graph
    minors: Graph
    ranks: list[int]
    starts: list[int]


@np.errstate(all="ignore")
def certificate(graph: Graph, weights: Floats, centres: Floats, radii: Floats) -> Certificate:
    """On all the boxes. The margin is the least |minor| at a corner, as a share of the greatest."""
    if not any(node.op == "input" for node in graph.nodes):
        return Certificate(status=NOT_APPLICABLE, reason="the logit does not depend on the input")
    plan = _plan(graph)
    low, high = Runner(program_of(plan.slopes, with_forms=1), weights)(centres, radii)
    if not np.isfinite(low).all():
        return Certificate(status=NOT_CERTIFIED, margin=-np.inf)
    least, greatest, ranks = low[1:].min(axis=1), high[1:].max(axis=1), np.array(plan.ranks, int)
    corners = np.arange(2 ** min(_MOST_AT_CORNERS, ranks.max(initial=-1) + 1))[:, None]
    points = np.where(corners >> ranks.clip(max=_MOST_AT_CORNERS) & 1, greatest, least)
    is_spread = ranks >= _MOST_AT_CORNERS
    points[:, is_spread] = middle = (least + greatest)[is_spread] / 2
    spreads = np.zeros(len(ranks))
    spreads[is_spread] = np.maximum(greatest[is_spread] - middle, middle - least[is_spread]) * (1 + 2.0**-50)
    low, high = Runner(program_of(plan.minors, with_forms=0), weights)(points, spreads)
    margins = np.maximum(low.min(axis=1), -high.max(axis=1)) / np.maximum(-low, high).max(axis=1)
    margins = np.maximum.reduceat(np.where(np.isnan(margins), -np.inf, margins), plan.starts)
    margin = float(margins.min())
    return Certificate(status=CERTIFIED if margin > 0 else NOT_CERTIFIED, margin=margin)


@functools.lru_cache(maxsize=16)
def _plan(graph: Graph) -> _Plan:
    (logit,) = graph.scalars()
    varying: list[Scalar] = []
    ranks, starts, minors = list[int](), [0], [ONE]
    for stretch in (each for each in stretches(logit) if not each.never_folds):
        first, edges, moving = len(varying), {}, {*stretch.before, *stretch.steps}
        for step in stretch.steps:
            edges[step] = list(slopes(step))
            for index, (arg, slope) in enumerate(zip(step.args, edges[step], strict=True)):
                if arg in moving and (step.op != "dot" or slope in moving):
                    edges[step][index] = Scalar("input", value=len(varying))
                    varying.append(slope)
        ranks += range(len(varying) - first)
        starts.append(len(minors))
        minors += minors_of(stretch.jacobian(edges.__getitem__))
    return _Plan(Graph.of(graph.dim, [logit, *varying]), Graph.of(len(varying), minors), ranks, starts)
