"""Finds the logit in what a model returns: which of its outputs, and under which last function."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.scalar import Scalar, ordered

LOGIT, PROBABILITY, LOG_PROBABILITY = "logit", "probability", "log_probability"
_LOGIT_NAMES = ("logit", "logits")


class Head(NamedTuple):
    """The output called `name` has one or two columns of this `kind`. Those of a pair mirror each other."""

    name: str
    kind: str = LOGIT
    is_pair: bool = False

    def logits(self, columns: Any, library: Any) -> Any:
        """From the columns (points, 1 or 2), as an array or a tensor of that `library`."""
        if self.kind != LOGIT:
            limits = library.finfo(columns.dtype)
            logs = library.log(columns.clip(min=limits.tiny)) if self.kind == PROBABILITY else columns
            rest = library.log((-library.expm1(logs)).clip(min=limits.eps / 4))
            columns = logs if self.is_pair else logs - rest
        return own_output(columns)

    def readings(self, columns: Floats) -> Floats:
        """The logit, the model's own output, and its last column."""
        wide = columns.astype(float)
        return np.array([self.logits(columns, np), own_output(wide), wide[:, -1]], float)


def own_output(columns: Any) -> Any:
    """The one column, or by how much the second exceeds the first."""
    return columns[:, 0] if columns.shape[1] == 1 else columns[:, 1] - columns[:, 0]


def columns_in(shape: tuple[int, ...], points: int) -> int:
    """0 unless there is a row for each point."""
    return int(np.prod(shape[1:])) * (shape[:1] == (points,))


def wrong_call(dim: int, cause: str) -> str:
    return f"the model must map points of shape (N, {dim}) to N logits, but {cause}"


def _is_named(name: str) -> bool:
    return name.rpartition(".")[2].lower() in _LOGIT_NAMES


def candidates(widths: Mapping[str, int]) -> list[str]:
    """Of outputs with so many columns, those that may hold the logit."""
    named = [name for name in widths if _is_named(name)]
    if wide := [name for name in named if widths[name] > 2]:
        raise _many_classes(wide[0], widths[wide[0]])
    return named or [name for name, width in widths.items() if width <= 2]


def _many_classes(name: str, width: int) -> InputError:
    return InputError(
        f"the model must give one logit or two scores, but its {name} has {width} for each point"
    )


def chosen(outputs: Mapping[str, Any]) -> tuple[Head, Scalar, Scalar]:
    """From one point's scalars in each output: the head, its logit and its own value."""
    found: dict[Graph, tuple[Head, Scalar, Scalar]] = {}
    for name in candidates({name: len(columns) for name, columns in outputs.items()}):
        columns = outputs[name]
        head, logit = _read(name, list(columns))
        found.setdefault(Graph.of(0, [logit]), (head, logit, own_output(columns[None])[0]))
    pasts = {head.name: set(ordered([logit])) for head, logit, _ in found.values()}
    last = [each for each in found.values() if not _is_hidden(outputs[each[0].name], pasts)]
    if len(last) > 1:
        names = " and ".join(head.name for head, *_ in last)
        raise InputError(f"the model's {names} could each be its logit; return one, or name it 'logits'")
    name = last[0][0].name
    for other, columns in outputs.items():
        is_read_on = len(columns) > 2 and _is_hidden(outputs[name], {other: set(ordered(columns))})
        if is_read_on and not _is_named(name):
            raise _many_classes(other, len(columns))
    return last[0]


def with_second(dim: int, logit: Scalar, own: Scalar, columns: Sequence[Scalar]) -> Graph | None:
    """For two columns, the graph that has the second as a third output."""
    return Graph.of(dim, [logit, own, columns[1]]) if len(columns) == 2 else None


def _is_hidden(columns: Any, pasts: dict[str, set[Scalar]]) -> bool:
    """Whether another output is made from these columns and further weights."""
    own = set(ordered(columns))
    return any(set(columns) <= past and any(x.op == "weight" for x in past - own) for past in pasts.values())


def _read(name: str, columns: list[Scalar]) -> tuple[Head, Scalar]:
    kinds, logits = zip(*map(_peeled, columns), strict=True)
    if len(set(kinds)) > 1 or kinds[0] == LOGIT:
        return Head(name), own_output(np.array([columns]))[0]
    is_pair = len(logits) == 2 and Graph.of(0, [-logits[0]]) == Graph.of(0, [logits[1]])
    return Head(name, kinds[0], is_pair), logits[1] if is_pair else own_output(np.array([logits]))[0]


def _peeled(x: Scalar) -> tuple[str, Scalar]:
    """The kind of a column, and its logit."""
    if x.op == "sigmoid":
        return PROBABILITY, x.args[0]
    if x.op in ("log", "exp"):
        kind, logit = _peeled(x.args[0])
        if kind == (PROBABILITY if x.op == "log" else LOG_PROBABILITY):
            return LOG_PROBABILITY if x.op == "log" else PROBABILITY, logit
    if x.op == "reciprocal" and (rest := _less_one(x.args[0])) and rest.op == "exp":
        return PROBABILITY, -rest.args[0]
    if x.op == "dot" and (negated := -x).op == "softplus":
        return LOG_PROBABILITY, -negated.args[0]
    if (rest := _less_one(x)) and rest.op == "dot" and (-rest).op == "sigmoid":
        return PROBABILITY, -(-rest).args[0]
    return LOGIT, x


def _less_one(x: Scalar) -> Scalar | None:
    """The other term, if x is 1 plus one other."""
    terms = list(x.terms())
    others = [(a, b) for a, b in terms if not (a.is_constant(1) and b.is_constant(1))]
    return others[0][0] * others[0][1] if (len(terms), len(others)) == (2, 1) else None
