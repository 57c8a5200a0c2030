"""Tests the rule for one operation against what its library computes from the same arguments.

Each operation is tested alone and in float64, so the rounding of a deep network can hide nothing.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.scalar import OTHER_POINT, VARIES, Scalar, leaves
from tunnelmap.graph.tracing.formulas import Array, constants

# ONNX keeps its attributes in float32.
_TOLERANCE = 1e-6
_NUDGES = 4
_MOST_KNOWN = 512
_NUMBERS_AT_ONCE = 2**17
_FEWEST_TRIALS, _MOST_SINGLE_TRIALS = 4, 48


class Step(NamedTuple):
    """One call of an operation.

    Attributes:
        key: What tells the call from others, apart from its operands.
        operands: The scalars of its tensors.
        kinds: For each operand, "f" if it holds floats, "i" if whole numbers and "b" if flags.
        follow: Gives the scalars of its results, by its rule, from those of any such operands.
        compute: Gives the values of its results, by the library, from the values of the operands.
        is_elementwise: Whether `compute` also takes operands with one more axis in front.
    """

    key: Hashable
    operands: Sequence[Array]
    kinds: Sequence[str]
    follow: Callable[[Sequence[Array]], Sequence[Array]]
    compute: Callable[[Sequence[Floats]], Sequence[Floats]]
    is_elementwise: bool = False


class Agreement:
    """Remembers the steps that it has tested, since layers and traces repeat them."""

    def __init__(self) -> None:
        self._known: dict[Hashable, bool] = {}

    def holds(self, step: Step) -> bool:
        patterns = tuple((each.shape, *map(_pattern, each.flat)) for each in step.operands)
        key = step.key, tuple(step.kinds), patterns
        if key not in self._known:
            if len(self._known) >= _MOST_KNOWN:
                self._known.clear()
            self._known[key] = _agrees(step)
        return self._known[key]


def _pattern(x: Scalar) -> Hashable:
    if x.op == "constant":
        return float(x.value)
    return "other point" if x is OTHER_POINT else "free"


@np.errstate(all="ignore")
def _agrees(step: Step) -> bool:
    """The rule may be undefined where the library is not, since nothing is proved there."""
    random, size = np.random.default_rng(0), sum(each.size for each in step.operands)
    count = max(_FEWEST_TRIALS, _NUMBERS_AT_ONCE // max(size, 16))
    count = count if step.is_elementwise else min(count, _MOST_SINGLE_TRIALS)
    pairs = zip(step.operands, step.kinds, strict=True)
    trials = [_varied(operand, kind, count, step.is_elementwise, random) for operand, kind in pairs]

    results = step.follow(_with_inputs(step.operands))
    expected = _computed(step, trials)[: len(results)]
    shaped = (
        np.broadcast_to(constants(x), like.shape[1:]) for x, like in zip(results, expected, strict=True)
    )
    scalars = [each for array in shaped for each in array.flat]
    followed = [place for place, each in enumerate(scalars) if each.op != "opaque"]
    if not followed:
        return True
    graph = Graph.of(size, [scalars[place] for place in followed])
    ours, theirs = graph.values(_rows(trials), np.zeros(0)).T, _rows(expected)[:, followed]

    gaps = np.where(np.isfinite(ours) & ~np.isinf(theirs), abs(ours - theirs), 0.0)
    allowed = _TOLERANCE * (1 + np.nan_to_num(abs(theirs)))
    for _ in range(0 if step.is_elementwise else _NUDGES):
        if not (gaps <= allowed).all():
            # Some of ONNX's norms compute in float32, whatever they are given.
            nudged = [_nudged(each, kind, random) for each, kind in zip(trials, step.kinds, strict=True)]
            allowed += abs(_rows(_computed(step, nudged)[: len(results)])[:, followed] - theirs)
    return bool((gaps <= allowed).all())


def _with_inputs(operands: Sequence[Array]) -> list[Array]:
    """The operands with an input of its own, numbered by its place, for each entry that is free to vary."""
    inputs = iter(leaves("input", sum(each.size for each in operands), VARIES))
    fresh = [each.copy() for each in operands]
    for array in fresh:
        array.flat = [
            new if _pattern(old) == "free" else old for old, new in zip(array.flat, inputs, strict=False)
        ]
    return fresh


def _rows(arrays: Sequence[Floats]) -> Floats:
    return np.hstack([each.reshape(len(each), -1) for each in arrays])


def _nudged(values: Floats, kind: str, random: np.random.Generator) -> Floats:
    return values * (1 + _TOLERANCE * random.uniform(-8, 8, values.shape)) if kind == "f" else values


def _varied(operand: Array, kind: str, count: int, with_ties: bool, random: np.random.Generator) -> Floats:
    """Values of shape (count, *operand.shape) in which the operand's constants stay."""
    shape = count, operand.size
    if kind == "f":
        values = random.uniform(-8, 8, shape)
        values[::2] *= np.geomspace(1e-4, 4, len(values[::2]))[:, None]
        if with_ties:
            values[::16] = random.integers(-6, 7, values[::16].shape) / 2
    else:
        values = (random.integers(0, 2, shape) if kind == "b" else random.integers(-3, 4, shape)).astype(
            float
        )
    fixed = {place: each.value for place, each in enumerate(operand.flat) if each.op == "constant"}
    values[:, list(fixed)] = list(fixed.values())
    return values.reshape(count, *operand.shape)


def _computed(step: Step, trials: list[Floats]) -> Sequence[Floats]:
    """Each of the library's results, with an axis for the trials in front."""
    if step.is_elementwise:
        rank = max(each.ndim for each in trials)
        return step.compute([np.expand_dims(x, tuple(range(1, 1 + rank - x.ndim))) for x in trials])
    singles = (step.compute([each[index, ...] for each in trials]) for index in range(len(trials[0])))
    return [np.stack(each) for each in zip(*singles, strict=True)]
