"""A network as it is judged: float64 weights, with batch norm folded in."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tunnelmap.checks import InputError
from tunnelmap.networks import exchange

if TYPE_CHECKING:
    import torch

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Network:
    """h = tanh(w_in x + b_in); h = eps h + delta tanh(w[l] h + b[l]) for each l; logit = w_out · h + b_out.

    The domain is the cube ±`box`, and `anchors` holds one point of the inner class a row.
    Get one from `Study.network` or `Network.from_dict`.
    """

    eps: float
    delta: float
    w_in: Floats
    b_in: Floats
    w: Floats
    b: Floats
    w_out: Floats
    b_out: float
    box: float
    anchors: Floats

    def __post_init__(self) -> None:
        # The kernels trust these shapes and types, however the network was made.
        vars(self).update(exchange.checked_fields(vars(self)))

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> Network:
        """Read one object of the exchange format."""
        return cls(**exchange.checked_fields(record))

    def to_dict(self) -> dict[str, Any]:
        """The network in the exchange format, ready for `json.dumps`."""
        return exchange.KINDS | {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    @property
    def dim(self) -> int:
        return int(self.w_in.shape[1])

    @property
    def width(self) -> int:
        return len(self.w_in)

    @property
    def depth(self) -> int:
        return len(self.w)

    def logit(self, points: ArrayLike) -> Floats:
        """The logits at points of shape (..., dim). Negative means the inner class."""
        x = np.asarray(points, dtype=np.float64)
        if x.shape[-1:] != (self.dim,):
            raise InputError(f"points must have shape (..., {self.dim}), got {x.shape}")
        with np.errstate(all="ignore"):
            h = np.tanh(self.w_in @ x.reshape(-1, self.dim).T + self.b_in[:, None])
            for w, b in zip(self.w, self.b, strict=True):
                h = self.eps * h + self.delta * np.tanh(w @ h + b[:, None])
            logits: Floats = self.w_out @ h + self.b_out
        return logits.reshape(x.shape[:-1])

    def to_torch(self) -> torch.nn.Module:
        """An ordinary float64 module that maps points of shape (N, dim) to N logits."""
        from tunnelmap.networks.module import from_network

        return from_network(self)

    def __repr__(self) -> str:
        return f"Network(depth={self.depth}, width={self.width}, eps={self.eps:g}, delta={self.delta:g})"
