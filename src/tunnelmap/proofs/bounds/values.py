"""Evaluates a network at many points, one in each lane, ten times as fast as NumPy and with no bounds."""

import numpy as np

from tunnelmap.graph.operations import BUILT_IN
from tunnelmap.graph.operations.kinds import BuiltIn
from tunnelmap.jit.compiler import kernel
from tunnelmap.jit.lanes import ROW, full_like, slots
from tunnelmap.models.network import Floats, Network
from tunnelmap.proofs.bounds.affine import Arrays, arrays_of, step_count, step_of


def logits_at(network: Network, points: Floats) -> Floats:
    """`network.logit` for points of shape (N, dim), up to rounding."""
    if network.activation not in BUILT_IN or network.is_flow:
        return network.logit(points)
    count, dim = points.shape
    units = np.zeros((3, max(dim, network.width, network.w.shape[1]), count + -count % ROW))
    units[0, :dim, :count] = points.T
    _evaluate(BUILT_IN[network.activation], arrays_of(network), units)
    with np.errstate(all="ignore"):
        return np.asarray(network.w_out @ units[0, : network.width, :count] + network.b_out)


@kernel(variant=lambda activation, *_: activation)
def _evaluate(activation: BuiltIn, network: Arrays, units: Floats) -> None:
    """`units` has the state, the inner units and the sums. The state starts as the points."""
    rows = units.shape[2] // ROW
    for index in range(step_count(network)):
        step = step_of(network, index)
        source, target, sums = slots(units[step.source]), slots(units[step.target]), slots(units[2])
        count, width = step.w.shape
        for i in range(count):
            for row in range(rows):
                z = full_like(source[0], step.b[i])
                for j in range(width):
                    z += source[j * rows + row] * step.w[i, j]
                sums[i * rows + row] = z
        for k in range(count * rows):
            z = sums[k]
            value = activation.enclose(z, z)[1] if step.activates else z
            target[k] = target[k] * step.eps + value * step.delta
