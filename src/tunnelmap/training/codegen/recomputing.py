"""Makes a backward pass compute each layer's values again, so that a network needs less memory."""

import bisect
from collections import defaultdict
from collections.abc import Mapping, Sequence

from tunnelmap.graph.scalar import Scalar, ordered
from tunnelmap.training.codegen.backward import PerPoint


def recomputed(
    results: Mapping[int, Scalar], cuts: Sequence[int], start: int
) -> tuple[dict[int, Scalar], list[int]]:
    """The same results and cuts, for a backward pass that reads only what one layer hands to another.

    `cuts` are the serials at which layers begin, and the backward pass begins at the serial `start`.
    """
    scalars, forward_cuts = ordered(results.values()), sorted(cut for cut in cuts if cut <= start)
    layer_of = _forgotten([each for each in scalars if each.serial < start], forward_cuts)
    layers: dict[int, list[Scalar]] = defaultdict(list)
    for each, layer in layer_of.items():
        layers[layer].append(each)
    copies: dict[Scalar, Scalar] = {}

    def copy(each: Scalar) -> None:
        copies[each] = Scalar(each.op, tuple(copies.get(arg, arg) for arg in each.args), each.value)

    new_cuts, waiting = list(forward_cuts), sorted((cut for cut in cuts if cut > start), reverse=True)
    for each in (each for each in scalars if each.serial >= start and each.args):
        while waiting and waiting[-1] <= each.serial:
            waiting.pop()
            new_cuts.append(Scalar("mark").serial)
        # A layer is computed again just before the first step that needs a part of it.
        for layer in (layer_of[arg] for arg in each.args if arg in layer_of):
            for part in layers.pop(layer, ()):
                copy(part)
        copy(each)
    return {k: x if x.serial < start else copies.get(x, x) for k, x in results.items()}, new_cuts


def _forgotten(forward: Sequence[Scalar], cuts: Sequence[int]) -> dict[Scalar, int]:
    """In order, each point's values that no later layer reads, with the number of their layer.

    The last layer has none, as the backward pass starts with it.
    """
    per_point = PerPoint()
    layer_of = {each: bisect.bisect_right(cuts, each.serial) for each in forward}
    handed_on = {arg for x in forward for arg in x.args if per_point[x] and layer_of[arg] < layer_of[x]}
    own = (each for each in forward if per_point[each] and each.args and each not in handed_on)
    return {each: layer_of[each] for each in own if layer_of[each] < len(cuts)}
