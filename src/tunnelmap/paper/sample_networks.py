"""The untrained networks, and the points, on which theorems are tried."""

from typing import Any

import numpy as np

import tunnelmap as tm


def random_network(
    seed: int, depth: int, eps: float, delta: float, inner: int = 0, width: int = 2
) -> tm.Network:
    """Xavier normal weights and small biases, with as many inputs as units. `inner` makes it canonical."""
    draw, units = np.random.default_rng(seed).normal, inner or width
    spread = (2 / (width + units)) ** 0.5
    record = {"w_in": draw(0, width**-0.5, (width, width)), "b_in": draw(0, 0.3, width), "b_out": 0.0}
    record |= {
        "w_out": draw(0, 1, width),
        "w": draw(0, spread, (depth, units, width)),
        "b": draw(0, 0.3, (depth, units)),
    }
    if inner:
        record |= {"w_tilde": draw(0, spread, (depth, width, units)), "b_tilde": draw(0, 0.3, (depth, width))}
    return tm.Network.from_dict(
        record | {"eps": eps, "delta": delta, "block": "canonical" if inner else "outer"}
    )


def line_network(eps: float, delta: float, w: Any, b: Any, w_tilde: Any = 1.0, **fields: Any) -> tm.Network:
    """The model of the paper's section 5.1, on (−1, 1), with one entry of each weight a block."""
    w, b, w_tilde = np.broadcast_arrays(*np.atleast_1d(w, b, w_tilde))
    weights = {
        "w": w[:, None, None],
        "b": b[:, None],
        "w_tilde": w_tilde[:, None, None],
        "b_tilde": 0 * b[:, None],
    }
    plain = {"block": "canonical", "input_layer": False, "w_out": [1.0], "b_out": 0.0, "box": 1.0}
    return tm.Network.from_dict({"eps": eps, "delta": delta} | weights | plain | fields)


def plane(count: int = 33) -> Any:
    """A grid of points on the domain of Circle."""
    return np.stack(np.meshgrid(*[np.linspace(-2.5, 2.5, count)] * 2), axis=-1).reshape(-1, 2)
