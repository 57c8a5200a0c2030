"""What is known of an activation, and the activations that are built in."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.graph.derivatives import gradient
from tunnelmap.graph.graph import Graph, on_arrays, on_tensors
from tunnelmap.graph.operations import FUNCTIONS
from tunnelmap.graph.operations.piecewise import LEAK
from tunnelmap.graph.scalar import Scalar, leaves
from tunnelmap.graph.tracing import formulas

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, eq=False, kw_only=True)
class Activation:
    """σ and σ′ on arrays, σ on tensors, and its graph. At a kink the slope is the one that PyTorch takes.

    The graph is None for the `reason` given. All slopes lie within `slopes`, and a `bounded` σ within ±1.
    """

    value: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]
    on_tensor: Callable[[Tensor], Tensor]
    graph: Graph | None
    reason: str = ""
    slopes: tuple[float, float] = (-math.inf, math.inf)
    bounded: bool = False

    def on_scalar(self, z: Scalar) -> Scalar:
        assert self.graph is not None
        return self.graph.scalars([z])[0]

    @property
    def smooth(self) -> bool:
        return self.graph is not None and self.graph.is_smooth

    @property
    def slope_never_zero(self) -> bool:
        ops = [node.op for node in self.graph.nodes] if self.graph else []
        return len(ops) == 2 and ops[1] in FUNCTIONS and FUNCTIONS[ops[1]].is_rising


@functools.cache
def of_graph(graph: Graph, **known: Any) -> Activation:
    (z,) = leaves("input", 1)
    derivative = Graph.of(1, gradient(graph.scalars([z])[0], [z]))

    def on_array(which: Graph, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            (result,) = which.evaluate([values], (), np.float64, on_arrays)
        return np.asarray(result if np.shape(result) == np.shape(values) else values * 0 + result)

    forms: dict[str, Any] = {
        "value": functools.partial(on_array, graph),
        "slope": functools.partial(on_array, derivative),
        "on_tensor": lambda tensor: graph.evaluate([tensor], (), tensor.new_tensor, on_tensors)[0],
    }
    return Activation(graph=graph, **forms | known)


def _built_in(formula: str | Callable[[Scalar], Scalar], **known: Any) -> Activation:
    (z,) = leaves("input", 1)
    if isinstance(formula, str):
        return of_graph(Graph.of(1, [z.apply(formula)]), value=FUNCTIONS[formula].value, **known)
    return of_graph(Graph.of(1, [formula(z)]), **known)


def _tanh_slope(z: Floats) -> Floats:
    """Accurate also where 1 − tanh² z rounds to 0."""
    small = np.exp(-2 * abs(z))
    return np.asarray(4 * small / (1 + small) ** 2)


def _functional(name: str) -> Callable[[Tensor], Tensor]:
    def on_tensor(z: Tensor) -> Tensor:
        from torch.nn import functional

        result: Tensor = getattr(functional, name)(z)
        return result

    return on_tensor


BUILT_IN = {
    "tanh": _built_in("tanh", slope=_tanh_slope, slopes=(0, 1), bounded=True),
    "sigmoid": _built_in("sigmoid", slope=lambda z: _tanh_slope(z / 2) / 4, slopes=(0, 0.25), bounded=True),
    "softplus": _built_in("softplus", slopes=(0, 1)),
    "relu": _built_in("relu", slopes=(0, 1)),
    "leaky_relu": _built_in("leaky_relu", on_tensor=_functional("leaky_relu"), slopes=(LEAK, 1)),
    "abs": _built_in("abs", slopes=(-1, 1)),
    "gelu": _built_in(formulas.gelu, on_tensor=_functional("gelu"), slopes=(-0.13, 1.13)),
    "silu": _built_in(formulas.silu, on_tensor=_functional("silu"), slopes=(-0.1, 1.1)),
    "elu": _built_in("elu", on_tensor=_functional("elu"), slopes=(0, 1)),
    "sin": _built_in("sin", slopes=(-1, 1), bounded=True),
}
