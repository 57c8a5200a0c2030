"""Networks with known answers, and a high-precision evaluation that shares no code with the package."""

import json
from pathlib import Path

import mpmath
import numpy as np

import tunnelmap as tm
from tunnelmap.machine import Card

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
CASES = [json.loads(line) for line in (FIXTURES / "verdicts.jsonl").read_text().splitlines()]

EXACT = {
    "tanh": mpmath.tanh,
    "sigmoid": lambda z: 1 / (1 + mpmath.exp(-z)),
    "softplus": lambda z: mpmath.log1p(mpmath.exp(z)),
    "relu": lambda z: max(z, 0),
    "leaky_relu": lambda z: max(z, z * 0.01),
    "abs": abs,
    "gelu": lambda z: z * mpmath.ncdf(z),
    "silu": lambda z: z / (1 + mpmath.exp(-z)),
    "elu": lambda z: z if z > 0 else mpmath.expm1(z),
    "sin": mpmath.sin,
}


def network(**fields):
    return tm.Network.from_dict({"format": 2} | {key: np.asarray(x).tolist() for key, x in fields.items()})


def random_network(seed, dim=2, width=2, depth=3, scale=1.0, eps=1.0, delta=1.0, inner=0, **kinds):
    inner = inner if depth else 0
    normal, units = np.random.default_rng(seed).standard_normal, inner or width
    return network(
        eps=eps,
        delta=delta,
        w_in=normal((width, dim)),
        b_in=normal(width) / 2,
        w=scale * normal((depth, units, width)),
        b=normal((depth, units)) / 2,
        w_out=normal(width),
        b_out=normal(),
        block="canonical" if inner else "outer",
        w_tilde=normal((depth, width, units)) / units**0.5,
        b_tilde=normal((depth, width)) / 2,
        **kinds,
    )


def changed(net, **fields):
    return network(**net.to_dict() | {"format": 2} | fields)


def well(dim, level, box=2.5):
    """logit = Σ g(xᵢ) − level, where g(x) = tanh(x − 1) − tanh(x + 1) + 2 tanh 1 rises from 0 with |x|.

    The region is closed exactly when 0 < level ≤ g(box), which is `rim(box)`.
    """
    return network(
        eps=1,
        delta=1,
        w_in=np.vstack([np.eye(dim)] * 2),
        b_in=[-1] * dim + [1] * dim,
        w=[],
        b=[],
        w_out=[1] * dim + [-1] * dim,
        b_out=2 * dim * np.tanh(1) - level,
        box=box,
    )


def rim(box=2.5):
    return np.tanh(box - 1) - np.tanh(box + 1) + 2 * np.tanh(1)


def line(weights, biases=None, eps=1, delta=1, **fields):
    """The paper's one-dimensional network (5.12), on (−1, 1)."""
    w = np.reshape(weights, (-1, 1, 1))
    b = np.zeros((len(w), 1)) if biases is None else np.reshape(biases, (-1, 1))
    return network(
        **{"input_layer": False, "w_out": [1], "b_out": 0, "box": 1, "goal": "minimum"} | fields,
        eps=eps,
        delta=delta,
        w=w,
        b=b,
    )


def fitted(net, point=(0, 0), margin=0.1):
    """The network, shifted so that the point is just inner."""
    return changed(net, b_out=net.b_out - net.logit(point) - margin)


def exact(net, point):
    """The logit and each block's slopes, at 200 bits or more."""
    with mpmath.workprec(max(200, mpmath.mp.prec)):
        activate, step = EXACT[net.activation], mpmath.mpf(2) ** -80

        def affine(w, b, h):
            return [mpmath.fdot(row, h) + bias for row, bias in zip(w.tolist(), b.tolist(), strict=True)]

        h, slopes = affine(net.w_in, net.b_in, [mpmath.mpf(x) for x in point]), []
        h = list(map(activate, h)) if net.input_layer else h
        for block, (w, b) in enumerate(zip(net.w, net.b, strict=True)):
            sums = affine(w, b, h)
            residual = list(map(activate, sums))
            # Rounded, or the quotient's own error would carry it past a slope of exactly 0 or 1.
            steps = [(z, step * max(1, abs(z))) for z in sums]
            slopes.append([round(float((activate(z + h) - activate(z)) / h), 15) for z, h in steps])
            if net.block == "canonical":
                residual = affine(net.w_tilde[block], net.b_tilde[block], residual)
            h = [net.eps * x + net.delta * y for x, y in zip(h, residual, strict=True)]
        return mpmath.fdot(net.w_out.tolist(), h) + net.b_out, slopes


H100 = Card("H100", 132, 80 * 2**30)
