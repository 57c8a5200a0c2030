"""Checks the assumptions of each condition, and turns the blocks' margins into certificates.

The input gradient is w_out J_L ⋯ J_1 D_0 w_in. Under assumption C1 (the width is at most the input
dimension, D_0 w_in has full rank, and w_out is not zero) it vanishes only where a Jacobian J is singular.
"""

from collections.abc import Callable, Sequence

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.graph.activations import activation_named
from tunnelmap.networks.network import Network
from tunnelmap.proofs.certificates import corners, ratios
from tunnelmap.proofs.certificates.certificate import (
    CERTIFIED,
    CONDITIONS,
    NOT_APPLICABLE,
    NOT_CERTIFIED,
    Blocks,
    Certificate,
)

Certificates = dict[str, Certificate]

_MARGINS: dict[str, Callable[[Blocks], Floats]] = {
    "theorem_3_10": ratios.small_ratio,
    "theorem_3_10_general": ratios.small_ratio_general,
    "theorem_4_17": ratios.large_ratio,
    "theorem_4_17_general": ratios.large_ratio_general,
    "corners": corners.corner_margins,
}


def inapplicable(reason: str) -> Certificates:
    return dict.fromkeys(CONDITIONS, Certificate(status=NOT_APPLICABLE, reason=reason))


@np.errstate(all="ignore")
def evaluated(networks: Sequence[Network], least: Floats, greatest: Floats) -> list[Certificates]:
    """For finite, narrow networks of one shape, given bounds (networks, 1 + depth, units) on their slopes."""
    blocks, shape = blocks_of(networks, least, greatest), networks[0]
    may_vanish = np.asarray(((least <= 0) & (greatest >= 0))[:, 0, : shape.width].any(axis=1))
    may_vanish &= shape.input_layer and not blocks.activation.slope_never_zero
    full_rank = corners.has_full_row_rank(np.array([network.w_in for network in networks]))
    has_output = np.count_nonzero([network.w_out for network in networks], axis=1)
    results: list[Certificates] = [{} for _ in networks]
    for name, margins_of in _MARGINS.items():
        obstacle = _obstacle(name, blocks)
        margins = np.zeros((len(networks), 0)) if obstacle or not shape.depth else margins_of(blocks)
        for index, certificate in enumerate(_certificates(margins)):
            results[index][name] = (
                Certificate(status=NOT_APPLICABLE, reason=obstacle) if obstacle else certificate
            )
    for index, network in enumerate(networks):
        if network.eps == 0 and blocks.w.shape[-2] < network.width:
            reason = "ε is 0, and the inner width is smaller than the width"
            results[index]["theorem_4_17"] = Certificate(status=NOT_APPLICABLE, reason=reason)
        if not has_output[index]:
            results[index] = inapplicable("the output weights are all zero")
        elif not full_rank[index]:
            results[index] = inapplicable("the input layer does not have full rank")
        elif may_vanish[index]:
            results[index] = inapplicable("the input layer's slope may vanish")
    return results


def blocks_of(networks: Sequence[Network], least: Floats, greatest: Floats) -> Blocks:
    """The networks' axis is the innermost in memory, as NumPy is slow along the short axes of a matrix."""

    def stacked(name: str) -> Floats:
        return np.asfortranarray([getattr(network, name) for network in networks])

    w = stacked("w")
    units, is_outer = w.shape[-2], networks[0].w_tilde is None
    return Blocks(
        activation=activation_named(networks[0].activation),
        eps=stacked("eps")[:, None],
        delta=stacked("delta")[:, None],
        w=w,
        w_tilde=np.broadcast_to(np.eye(units), w.shape) if is_outer else stacked("w_tilde"),
        least=np.asfortranarray(least[:, 1:, :units]),
        greatest=np.asfortranarray(greatest[:, 1:, :units]),
    )


def _obstacle(name: str, blocks: Blocks) -> str:
    """The assumption of a condition that this architecture breaks, if any."""
    units, width = blocks.w.shape[-2:]
    if name == "corners":
        return f"a block has over {corners.MAX_UNITS} units" if units > corners.MAX_UNITS else ""
    if not blocks.activation.smooth:
        return "the activation is not continuously differentiable"
    if not blocks.activation.slope_never_zero:
        return "the activation is not known to be strictly monotone"
    if name == "theorem_4_17" and units > width:
        return "the inner width exceeds the width"
    if name == "theorem_4_17_general" and units < width:
        return "f has no lower Lipschitz constant, as the inner width is smaller than the width"
    return ""


def _certificates(margins: Floats) -> list[Certificate]:
    """From margins (networks, depth). NaN, as from 0/0 or an overflow, certifies nothing."""
    if not margins.shape[1]:
        return [Certificate(status=CERTIFIED, margin=np.inf)] * len(margins)
    margins = np.where(np.isnan(margins), -np.inf, margins)
    return [
        Certificate(status=CERTIFIED if margin > 0 else NOT_CERTIFIED, margin=margin, block=block + 1)
        for margin, block in zip(margins.min(axis=1).tolist(), margins.argmin(axis=1).tolist(), strict=True)
    ]
