"""Finds the logit in what a model returns: which of its outputs, and under which last function."""

import functools
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from tunnelmap.arguments import whole
from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.scalar import ZERO, Scalar, is_positive, maximum, ordered
from tunnelmap.schema import MAX_CLASSES

LOGIT, PROBABILITY, LOG_PROBABILITY = "logit", "probability", "log_probability"
_LOGIT_NAMES = ("logit", "logits")


class Head(NamedTuple):
    """The output called `name` has columns of this `kind`. Those of a pair, or a softmax, add up to 1.

    It has one or two columns, unless it is read as the `scores` of so many classes. Then `inner` is the
    class that is asked about.
    """

    name: str
    kind: str = LOGIT
    is_pair: bool = False
    scores: int = 0
    inner: int = 0

    def as_scores(self, columns: Any, library: Any) -> Any:
        """The columns (points, count) without their last function, as an array or tensor of the `library`."""
        if self.kind == LOGIT:
            return columns
        limits = library.finfo(columns.dtype)
        logs = library.log(columns.clip(min=limits.tiny)) if self.kind == PROBABILITY else columns
        rest = library.log((-library.expm1(logs)).clip(min=limits.eps / 4))
        return logs if self.is_pair else logs - rest

    def readings(self, columns: Floats) -> Floats:
        """The logit, the model's own output, and its last column or, of several scores, all of them."""
        scores, wide = self.as_scores(columns, np), columns.astype(float)
        if self.scores:
            return np.array([self._lead(scores), self._lead(wide), *wide.T], float)
        return np.array([own_output(scores), own_output(wide), wide[:, -1]], float)

    def _lead(self, columns: Floats) -> Floats:
        lead: Floats = np.delete(columns, self.inner, axis=1).max(axis=1) - columns[:, self.inner]
        return lead

    def asking(self, inner: object) -> "Head":
        """For a user's `inner`, which is None for a model with one logit or two scores."""
        return self if inner is None else self._replace(inner=whole("inner", inner, 0, self.scores - 1))


@functools.lru_cache(maxsize=16)
def asked(graph: Graph, inner: int) -> Graph:
    """From the graph of a model's columns, that of a head's `readings` for this class."""

    def lead(scores: list[Scalar]) -> Scalar:
        return functools.reduce(maximum, (x - scores[inner] for k, x in enumerate(scores) if k != inner))

    columns = graph.scalars()
    return Graph.of(graph.dim, [lead(scores_in(columns)[1]), lead(columns), *columns])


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


def candidates(widths: Mapping[str, int], several: bool = False) -> list[str]:
    """Of outputs with so many columns, those that may hold the logit, or `several` scores."""
    named = [name for name in widths if _is_named(name)]
    fitting = [name for name in named or widths if (widths[name] >= 2 if several else widths[name] <= 2)]
    if fitting:
        return fitting
    name = next(iter(named or widths))
    if several:
        raise ValueError(f"it must have a score for each class, and its {name} has one number for a point")
    raise ValueError(_many_scores(name, widths[name]))


def _many_scores(name: str, width: int) -> str:
    return f"its {name} has {width} scores for each point, which needs inner= or data with as many classes"


def chosen(outputs: Mapping[str, Any], several: bool = False) -> tuple[Head, list[Scalar]]:
    """From one point's scalars in each output: the head, with its logit and own value or all its columns."""
    found: dict[Graph, tuple[Head, list[Scalar]]] = {}
    for name in candidates({name: len(columns) for name, columns in outputs.items()}, several):
        columns = list(outputs[name])
        if several:
            head, judged = scores_in(columns)
            head = head._replace(name=name)
        else:
            head, logit = _read(name, columns)
            judged = [logit]
        found.setdefault(Graph.of(0, judged), (head, judged))
    pasts = {head.name: set(ordered(judged)) for head, judged in found.values()}
    last = [each for each in found.values() if not _is_hidden(outputs[each[0].name], pasts)]
    if len(last) > 1:
        names = " and ".join(head.name for head, _ in last)
        raise InputError(f"the model's {names} could each be its logit; return one, or name it 'logits'")
    head, judged = last[0]
    if several:
        return head, list(outputs[head.name])
    for other, columns in outputs.items():
        is_read_on = len(columns) > 2 and _is_hidden(outputs[head.name], {other: set(ordered(columns))})
        if is_read_on and not _is_named(head.name):
            raise ValueError(_many_scores(other, len(columns)))
    for other in takewhile(head.name.__ne__, outputs) if not _is_named(head.name) else ():
        # An output with more columns than a study may have classes is taken for features.
        if 2 < len(outputs[other]) <= MAX_CLASSES and not _is_hidden(outputs[other], pasts):
            raise InputError(
                f"the model's {other} could be its scores, and {head.name} its logit; "
                "return one, or name it 'logits'"
            )
    return head, [*judged, own_output(outputs[head.name][None])[0]]


def scores_in(columns: list[Scalar]) -> tuple[Head, list[Scalar]]:
    """The head of a column for each class, and what went into its last function, such as a softmax."""
    head = Head("output", scores=len(columns))
    kinds, logits = zip(*map(_peeled, columns), strict=True)
    if len(columns) == 2 and (pair := _read("output", columns))[0].is_pair:
        return pair[0]._replace(scores=2), [ZERO, pair[1]]
    if len(set(kinds)) == 1 and kinds[0] != LOGIT:
        return head._replace(kind=kinds[0]), list(logits)
    unscaled = _without_common_factor(columns)
    if all(each.op == "exp" for each in unscaled or columns):
        powers = [each.args[0] for each in unscaled or columns]
        if scores := _without_common_term(powers) or (unscaled and powers):
            return head._replace(kind=PROBABILITY, is_pair=True), scores
    if scores := _without_common_term(columns):
        return head._replace(kind=LOG_PROBABILITY, is_pair=True), scores
    return head, columns


def _without_common_term(columns: list[Scalar]) -> list[Scalar]:
    """Each column's other term, if all are that less one scalar, as in a log-softmax. Otherwise empty."""
    terms = [list(each.terms()) for each in columns]
    if all(len(each) == 2 and each[1][0].is_constant(-1) and each[1][1] is terms[0][1][1] for each in terms):
        return [a * b for (a, b), _ in terms]
    return []


def _without_common_factor(columns: list[Scalar]) -> list[Scalar]:
    """Each column's other factor, if all are that over one positive scalar. Otherwise empty."""
    if all(each.op == "dot" and len(each.args) == 2 and each.args[1].op == "reciprocal" for each in columns):
        divisors = {each.args[1].args[0] for each in columns}
        if len(divisors) == 1 and is_positive(divisors.pop()):
            return [each.args[0] for each in columns]
    return []


def with_second(dim: int, judged: Sequence[Scalar], columns: Sequence[Scalar]) -> Graph | None:
    """For two columns, the graph of the logit, the own output and the second column."""
    return Graph.of(dim, [*judged, columns[1]]) if len(columns) == 2 else None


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
