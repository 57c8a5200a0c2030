"""The certificate over waists: a proof that the gradient of any graph vanishes nowhere on the domain.

If the Jacobian from each waist to the next has full row rank, so has their product, the gradient.

A minor of such a Jacobian is a sum over systems of paths that share no node, so it is affine in the slope
along each edge. It keeps one sign over a box of slopes exactly when it has that sign at every corner.
"""

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.graph.derivatives import slopes
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.scalar import ONE, ZERO, Scalar
from tunnelmap.graph.waists import Stretch, minors_of, stretches
from tunnelmap.proofs.bounds.program import program_of, runner_for
from tunnelmap.proofs.certificates.certificate import CERTIFIED, NOT_APPLICABLE, NOT_CERTIFIED, Certificate
from tunnelmap.schema import MAX_DIM

# Further slopes between two waists stay intervals, which is sound but less tight.
_MOST_AT_CORNERS = 8

Cutting = Callable[[Scalar], Iterable[Stretch]]


class _Plan(NamedTuple):
    """`slopes` gives the logit, and then the slopes that vary. These are the inputs of `minors`.

    `ranks` has each slope's place among those of its stretch, and `starts` each stretch's first minor.
    """

    slopes: Graph
    minors: Graph
    ranks: list[int]
    starts: list[int]


def certificate(graph: Graph, weights: Floats, centres: Floats, radii: Floats) -> Certificate:
    """On all the boxes. The margin is the least |minor| at a corner, as a share of the greatest."""
    if not any(node.op == "input" for node in graph.nodes):
        return Certificate(status=NOT_APPLICABLE, reason="the logit does not depend on the input")
    margin = float(margins(graph, stretches, weights, centres, radii).min())
    return Certificate(status=CERTIFIED if margin > 0 else NOT_CERTIFIED, margin=margin)


@np.errstate(all="ignore")
def margins(graph: Graph, cut: Cutting, weights: Floats, centres: Floats, radii: Floats) -> Floats:
    """Of each of the graph's stretches. One whose margin is positive has full row rank on all the boxes.

    If its Jacobian is square, it is injective there too, as the slopes of its secants have the same bounds.
    """
    plan = _plan(graph, cut)
    low, high = runner_for(program_of(plan.slopes, with_forms=1), weights)(centres, radii)
    if not np.isfinite(low).all():
        return np.full(len(plan.starts), -np.inf)
    least, greatest, ranks = low[1:].min(axis=1), high[1:].max(axis=1), np.array(plan.ranks, int)
    corners = np.arange(2 ** min(_MOST_AT_CORNERS, ranks.max(initial=-1) + 1))[:, None]
    points = np.where(corners >> ranks.clip(max=_MOST_AT_CORNERS) & 1, greatest, least)
    is_spread = ranks >= _MOST_AT_CORNERS
    points[:, is_spread] = middle = (least + greatest)[is_spread] / 2
    spreads = np.zeros(len(ranks))
    spreads[is_spread] = np.maximum(greatest[is_spread] - middle, middle - least[is_spread]) * (1 + 2.0**-50)
    low, high = runner_for(program_of(plan.minors, with_forms=0), weights)(points, spreads)
    found = np.maximum(low.min(axis=1), -high.max(axis=1)) / np.maximum(-low, high).max(axis=1)
    return np.maximum.reduceat(np.where(np.isnan(found), -np.inf, found), plan.starts)


@functools.lru_cache(maxsize=16)
def _plan(graph: Graph, cut: Cutting) -> _Plan:
    (logit,) = graph.scalars()
    varying: list[Scalar] = []
    ranks, starts, minors = list[int](), list[int](), list[Scalar]()
    for stretch in cut(logit):
        starts.append(len(minors))
        if stretch.never_folds or len(stretch.after) > min(len(stretch.before), MAX_DIM):
            minors.append(ONE if stretch.never_folds else ZERO)
            continue
        first, edges, moving = len(varying), {}, {*stretch.before, *stretch.steps}
        for step in stretch.steps:
            edges[step] = list(slopes(step))
            for index, (arg, slope) in enumerate(zip(step.args, edges[step], strict=True)):
                if arg in moving and (step.op != "dot" or slope in moving):
                    edges[step][index] = Scalar("input", value=len(varying))
                    varying.append(slope)
        ranks += range(len(varying) - first)
        minors += minors_of(stretch.jacobian(edges.__getitem__))
    return _Plan(
        Graph.of(graph.dim, [logit, *varying]), Graph.of(len(varying), minors or [ONE]), ranks, starts or [0]
    )
