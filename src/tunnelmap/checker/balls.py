"""Encloses a network's logit over a box or a segment, by Arb's balls and the mean value theorem."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from flint import arb

Rule = Callable[[Any], tuple[Any, Any]]


class CannotCheckError(Exception):
    """The checker can neither confirm nor refute a verdict. The message says why."""


class Enclosure:
    """A function of parameters t in [−1, 1]: its value at 0, and balls around its range and its slopes."""

    __slots__ = ("middle", "range", "slopes")

    def __init__(self, middle: Any, range_: Any, slopes: Sequence[Any]) -> None:
        self.middle, self.range, self.slopes = middle, range_, slopes

    def __add__(self, other: Any) -> Enclosure:
        if not isinstance(other, Enclosure):
            return Enclosure(self.middle + other, self.range + other, self.slopes)
        slopes = [a + b for a, b in zip(self.slopes, other.slopes, strict=True)]
        return Enclosure(self.middle + other.middle, self.range + other.range, slopes)

    def __mul__(self, other: Any) -> Enclosure:
        if not isinstance(other, Enclosure):
            return Enclosure(self.middle * other, self.range * other, [a * other for a in self.slopes])
        ours, theirs = self.tightest(), other.tightest()
        slopes = [a * theirs + b * ours for a, b in zip(self.slopes, other.slopes, strict=True)]
        return Enclosure(self.middle * other.middle, ours * theirs, slopes)

    __radd__, __rmul__ = __add__, __mul__

    def tightest(self) -> Any:
        by_slopes = sum((each * arb(0, 1) for each in self.slopes), self.middle)
        return by_slopes if by_slopes.rad() < self.range.rad() else self.range


def applied(name: str, x: Any) -> Any:
    if name not in _RULES:
        raise CannotCheckError(f"the checker does not know the operation {name}")
    if not isinstance(x, Enclosure):
        return _RULES[name](x)[0]
    value, slope = _RULES[name](x.tightest())
    return Enclosure(_RULES[name](x.middle)[0], value, [slope * each for each in x.slopes])


def raised(x: Any, p: Any) -> Any:
    """x to the p. A ball around 0 reaches below it, so that the power is defined there is taken as given."""
    base, exponent = (each.tightest() if isinstance(each, Enclosure) else each for each in (x, p))
    if not (base.contains(0) and exponent > 0):
        return applied("exp", p * applied("log", x))
    value = arb(0).union(base.upper() ** exponent) if base.upper() > 0 else arb(0)
    varying = [each for each in (x, p) if isinstance(each, Enclosure)]
    return Enclosure(value, value, [arb(0, "inf")] * len(varying[0].slopes)) if varying else value


def _ends(function: Callable[[Any], Any], x: Any) -> Any:
    """The range of a monotone function."""
    return function(x.lower()).union(function(x.upper()))


def _squared(x: Any) -> Any:
    return (x.abs_lower() ** 2).union(x.abs_upper() ** 2)


def _tanh(x: Any) -> tuple[Any, Any]:
    return _ends(arb.tanh, x), (x.abs_lower().sech() ** 2).union(x.abs_upper().sech() ** 2)


def _sigmoid(x: Any) -> tuple[Any, Any]:
    value, slope = _tanh(x / 2)
    return (1 + value) / 2, slope / 4


def _kinked(left: float) -> Rule:
    """x on the right and `left` times x on the left. At the kink, the slope is anything between."""

    def rule(x: Any) -> tuple[Any, Any]:
        if x >= 0 or x <= 0:
            return (x, arb(1)) if x >= 0 else (x * left, arb(left))
        return (x.lower() * left).union(x.upper()).union(arb(0)), arb(left).union(arb(1))

    return rule


def _step(x: Any) -> tuple[Any, Any]:
    return (arb(int(x > 0)), arb(0)) if x > 0 or x <= 0 else (arb(0.5, 0.5), arb(0, "inf"))


# The range and the slopes of each function over a ball.
_RULES: dict[str, Rule] = {
    "tanh": _tanh,
    "sigmoid": _sigmoid,
    "softplus": lambda x: (_ends(lambda z: z.exp().log1p(), x), _sigmoid(x)[0]),
    "relu": _kinked(0),
    "leaky_relu": _kinked(0.01),
    "abs": _kinked(-1),
    "elu": lambda x: (_ends(lambda z: z.max(0) + z.min(0).expm1(), x), _ends(lambda z: z.min(0).exp(), x)),
    "normal_cdf": lambda x: (
        _ends(lambda z: (-z / arb(2).sqrt()).erfc() / 2, x),
        (-_squared(x) / 2).exp() / (2 * arb.pi()).sqrt(),
    ),
    "exp": lambda x: (_ends(arb.exp, x),) * 2,
    "log": lambda x: (x.log(), 1 / x),
    "sin": lambda x: (x.sin(), x.cos()),
    "cos": lambda x: (x.cos(), -x.sin()),
    "square": lambda x: (_squared(x), 2 * x),
    "sqrt": lambda x: (x.sqrt(), 1 / (2 * x.sqrt())),
    "reciprocal": lambda x: (1 / x, -1 / _squared(x)),
    "step": _step,
}
