"""What the two kinds of block do after their activations t: nothing, or t ↦ W̃t + b̃.

`tilde` is the pair (W̃, b̃), which an outer block ignores. Its gradient is gathered in another such pair.
"""

from collections.abc import Callable
from dataclasses import dataclass

from tunnelmap.jit.compiler import inline
from tunnelmap.jit.lanes import Lanes, Slots, affine, column, transpose
from tunnelmap.jit.static import Static

Pair = tuple[Lanes, Lanes]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Block(Static):
    """`residual` is f(h) from t. `pull_back` turns f(h)'s gradient into t's, and adds to the pair's."""

    has_tilde: bool
    residual: Callable[[Pair, Lanes], Lanes]
    pull_back: Callable[[Pair, Pair, Lanes, Slots], tuple[Lanes, Pair]]


@inline
def _unchanged(tilde: Pair, value: Lanes) -> Lanes:
    return value


@inline
def _pull_unchanged(tilde: Pair, gradient: Pair, upstream: Lanes, value: Slots) -> tuple[Lanes, Pair]:
    return upstream, gradient


@inline
def _mapped(tilde: Pair, value: Lanes) -> Lanes:
    return affine(tilde[0], value, tilde[1])


@inline
def _pull_mapped(tilde: Pair, gradient: Pair, upstream: Lanes, value: Slots) -> tuple[Lanes, Pair]:
    gradient = gradient[0] + column(upstream) * value[0], gradient[1] + upstream
    return affine(transpose(tilde[0]), upstream, -0.0), gradient


BLOCKS = {
    "outer": Block(name="outer", has_tilde=False, residual=_unchanged, pull_back=_pull_unchanged),
    "canonical": Block(name="canonical", has_tilde=True, residual=_mapped, pull_back=_pull_mapped),
}
