"""A network as it is trained and stored: the parts of one flat float32 vector."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise, starmap
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from tunnelmap.arrays import Ids

Part = TypeVar("Part")

# The part that holds each tensor of the module, by the end of its name.
_STORED_AS = {
    "input.weight": "w_in",
    "input.bias": "b_in",
    "output.weight": "w_out",
    "output.bias": "b_out",
    "linear.weight": "w",
    "linear.bias": "b",
    "tilde.weight": "w_tilde",
    "tilde.bias": "b_tilde",
    "norm.weight": "gain",
    "norm.bias": "b",
    "norm.running_mean": "mean",
    "norm.running_var": "variance",
}


class Weights(NamedTuple, Generic[Part]):
    """The parts of the vector, in stored order. Those that an architecture lacks are empty.

    With batch norm, `b` is the shift after it: a bias in front would have no gradient. `mean` and
    `variance` are its running statistics.
    """

    w_in: Part
    b_in: Part
    w: Part
    b: Part
    w_out: Part
    b_out: Part
    w_tilde: Part
    b_tilde: Part
    gain: Part
    mean: Part
    variance: Part


@dataclass(frozen=True)
class Layout:
    """`inner_width` is 0 for outer blocks."""

    dim: int
    width: int
    inner_width: int
    depth: int
    batch_norm: bool
    input_layer: bool

    @property
    def units(self) -> int:
        """The activations in a block."""
        return self.inner_width or self.width

    @cached_property
    def shapes(self) -> Weights[tuple[int, ...]]:
        """Every part leads with an axis of layers."""
        n, m, depth = self.width, self.units, self.depth
        first, tildes = int(self.input_layer), depth if self.inner_width else 0
        norm = (depth if self.batch_norm else 0, m)
        return Weights(
            w_in=(first, n, self.dim),
            b_in=(first, n),
            w=(depth, m, n),
            b=(depth, m),
            w_out=(1, 1, n),
            b_out=(1, 1),
            w_tilde=(tildes, n, m),
            b_tilde=(tildes, n),
            gain=norm,
            mean=norm,
            variance=norm,
        )

    @cached_property
    def _places(self) -> list[slice]:
        return list(starmap(slice, pairwise(accumulate(map(math.prod, self.shapes), initial=0))))

    @property
    def size(self) -> int:
        return int(self._places[-1].stop)

    @property
    def trainable(self) -> int:
        """The length of the vector without the running statistics."""
        return self.size - 2 * math.prod(self.shapes.mean)

    def split(self, flat: Part) -> Weights[Part]:
        """Views of an array or tensor whose first axis is the vector. Further axes are kept."""
        whole: Any = flat
        further = tuple(whole.shape[1:])
        return Weights(
            *[whole[at].reshape(x + further) for at, x in zip(self._places, self.shapes, strict=True)]
        )

    def numbering(self, names: Iterable[str]) -> dict[str, Ids]:
        """Where the entries of each of the module's tensors lie in the vector."""
        parts, numbering = self.split(np.arange(self.size)), {}
        for name in names:
            words = name.split(".")
            layer = int(words[1]) if words[0] == "blocks" else 0
            numbering[name] = getattr(parts, _STORED_AS[".".join(words[-2:])])[layer]
        return numbering


# Equal layouts are one object, so that its shapes are worked out once.
layout_of = lru_cache(maxsize=64)(Layout)
