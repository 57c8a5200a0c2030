"""A network as it is trained and stored: one flat float32 vector."""

import math
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from tunnelmap.networks.network import Network
from tunnelmap.networks.seeding import Stream, generator
from tunnelmap.networks.settings import ModelSettings

NORM_EPS = 1e-5
NORM_MOMENTUM = 0.1

Part = TypeVar("Part")


class Weights(NamedTuple, Generic[Part]):
    """The parts of the vector, in stored order.

    With batch norm, `b` is the shift after it: a bias in front would have no gradient. `mean` and
    `variance` are its running statistics. Without batch norm the last three parts are empty.
    """

    w_in: Part
    b_in: Part
    w: Part
    b: Part
    w_out: Part
    b_out: Part
    gain: Part
    mean: Part
    variance: Part


@dataclass(frozen=True)
class Layout:
    dim: int
    width: int
    depth: int
    batch_norm: bool

    @classmethod
    def of(cls, model: ModelSettings, dim: int) -> "Layout":
        return cls(dim, model.width, model.depth, model.batch_norm)

    @property
    def shapes(self) -> Weights[tuple[int, ...]]:
        """Every part leads with an axis of layers."""
        n, depth = self.width, self.depth
        norm = (depth if self.batch_norm else 0, n)
        return Weights(
            (1, n, self.dim), (1, n), (depth, n, n), (depth, n), (1, 1, n), (1, 1), norm, norm, norm
        )

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))

    @property
    def trainable(self) -> int:
        """The length of the vector without the running statistics."""
        return self.size - 2 * math.prod(self.shapes.mean)

    def split(self, flat: Part) -> Weights[Part]:
        """Views of an array or tensor whose first axis is the vector. Further axes are kept."""
        whole: Any = flat
        parts, start = [], 0
        for shape in self.shapes:
            parts.append(whole[start : start + math.prod(shape)].reshape(*shape, *whole.shape[1:]))
            start += math.prod(shape)
        return Weights(*parts)


def initial_weights(model: ModelSettings, dim: int, seed: int) -> NDArray[np.float32]:
    """Outer layers as in `torch.nn.Linear`, blocks Xavier normal. A deeper network extends a shallower."""
    layout = Layout.of(model, dim)
    flat = np.zeros(layout.size)
    parts = layout.split(flat)
    outer = generator(seed, Stream.OUTER_LAYERS)
    for part, fan_in in (
        (parts.w_in, dim),
        (parts.b_in, dim),
        (parts.w_out, model.width),
        (parts.b_out, model.width),
    ):
        part[:] = outer.uniform(-1, 1, part.shape) / math.sqrt(fan_in)
    parts.w[:] = generator(seed, Stream.BLOCKS).standard_normal(parts.w.shape) / math.sqrt(model.width)
    parts.gain[:] = parts.variance[:] = 1
    scaled = flat[: layout.trainable] if model.init_scope == "all" else parts.w
    scaled *= model.init_scale
    return flat.astype(np.float32)


def fold(flat: NDArray[np.float32], model: ModelSettings, dim: int, box: float) -> Network:
    """The network in evaluation mode, anchored at the origin."""
    parts = Layout.of(model, dim).split(flat.astype(np.float64))
    w, b = parts.w, parts.b
    if model.batch_norm:
        with np.errstate(all="ignore"):
            # An overflowed variance would fold to weights of zero, and hide that training diverged.
            scale = np.where(
                np.isfinite(parts.variance), parts.gain / np.sqrt(parts.variance + NORM_EPS), np.nan
            )
            w, b = w * scale[..., None], b - parts.mean * scale
    return Network(
        eps=model.eps,
        delta=model.delta,
        w_in=parts.w_in[0],
        b_in=parts.b_in[0],
        w=w,
        b=b,
        w_out=parts.w_out[0, 0],
        b_out=float(parts.b_out[0, 0]),
        box=box,
        anchors=np.zeros((1, dim)),
    )
