"""Which of a model's numbers is judged, and against which level."""

import functools
from dataclasses import replace

import numpy as np

from tunnelmap.arguments import number
from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.tracing import doubts, heads
from tunnelmap.graph.tracing.doubts import Doubt
from tunnelmap.networks.domain import cube_grid
from tunnelmap.networks.network import Network
from tunnelmap.networks.traced import COLUMNS, LAST_COLUMN, OWN_OUTPUT, Traced

_GRID_POINTS_LOG2 = 10
_KNOWN = {heads.PROBABILITY: doubts.PROBABILITY, heads.LOG_PROBABILITY: doubts.LOG_PROBABILITY}


def checked_level(name: str, level: object) -> float:
    return number(name, level, -1e300, 1e300)


def at_level(network: Network, level: object, name: str = "level") -> tuple[Network, float]:
    """What is judged, and against what: the logit and 0, or the model's own output and the given level."""
    model, given = network.computation, None if level is None else checked_level(name, level)
    if not isinstance(model, Traced):
        return network, given or 0.0
    if model.head.scores:
        if given and (model.head.kind != heads.LOGIT or seem_probabilities(model, network)):
            raise InputError(
                f"{name} is by how much another class's score may exceed that of class {model.head.inner}, "
                "and the model gives probabilities; return its scores, or the one number that you mean"
            )
        return network, given or 0.0
    if given is not None:
        return replace(network, computation=_in_own_units(model, network, given, name)), given
    if not model.has_two_columns and (doubt := fitting_doubt(model, network)):
        threshold = f"{name}={doubt.threshold:.4g}" if doubt.threshold else f"its threshold as {name}"
        raise InputError(
            f"the model's values all {doubt.kind}; if it is one, give {threshold}, "
            f"and if it is a logit, {name}=0"
        )
    return network, 0.0


def fitting_doubt(model: Traced, place: Network) -> Doubt | None:
    """What the output may be, other than a logit or two scores, by its last step and by its values."""
    if not model.doubts:
        return None
    columns = _columns(model, place)
    pair = doubts.are_complements(*columns) if model.has_two_columns else None
    return pair or next((each for each in model.doubts if each.fits(columns)), None)


def seem_probabilities(model: Traced, place: Network) -> bool:
    """Whether the several columns of a model add up to 1, and none is negative."""
    return doubts.are_complements(*_columns(model, place)) is doubts.PROBABILITY


def _columns(model: Traced, place: Network) -> Floats:
    """The model's columns, on a grid over that network's domain and at its anchors."""
    grid = place.domain.points(cube_grid(place.dim, 2 ** (_GRID_POINTS_LOG2 // place.dim)))
    readings = model.readings(np.vstack([grid, place.anchors]))
    if model.head.scores:
        return readings[COLUMNS]
    if not model.has_two_columns:
        return readings[[OWN_OUTPUT]]
    return np.array([readings[LAST_COLUMN] - readings[OWN_OUTPUT], readings[LAST_COLUMN]])


def _in_own_units(model: Traced, place: Network, level: float, name: str) -> Traced:
    """Of two scores, a level is that of their difference. Of two probabilities, it is the second one's."""
    kind = _KNOWN.get(model.head.kind)
    if kind and model.trace and not model.has_two_columns:
        graph = _with_second_column(model.trace)
        model = replace(model, trace=graph, has_two_columns=len(graph.outputs) > LAST_COLUMN)
    if model.has_two_columns and (doubt := fitting_doubt(model, place)):
        kind = doubts.are_complements(*_columns(model, place))
        if not kind:
            raise InputError(
                f"the values of the model's two columns all {doubt.kind}, so {name} could be meant for the "
                "second or for their difference; return the one number that it is meant for"
            )
    if kind and (model.has_two_columns or model.head.is_pair) and not kind.least < level < kind.most:
        raise InputError(
            f"{name} is that of the second of the model's two columns, whose values {kind.kind}, "
            f"got {level:g}; the decision threshold is {name}={kind.threshold:.4g}"
        )
    is_last = kind and (model.has_two_columns or not model.trace)
    return replace(model, reads=LAST_COLUMN if is_last else OWN_OUTPUT)


@functools.lru_cache(maxsize=16)
def _with_second_column(graph: Graph) -> Graph:
    """A study keeps only the difference of two probabilities, of which the second is the first term."""
    logit, own = graph.scalars()
    terms = [a * b for a, b in own.terms()]
    if len(terms) != 2 or any(each.op == "constant" for each in terms):
        return graph
    return Graph.of(graph.dim, [logit, own, terms[0]])
