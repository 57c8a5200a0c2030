"""Networks with known answers, and a high-precision evaluation that shares no code with the package."""

import json
from pathlib import Path

import mpmath
import numpy as np

import tunnelmap as tm

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
CASES = [json.loads(line) for line in (FIXTURES / "verdicts.jsonl").read_text().splitlines()]


def network(**fields):
    return tm.Network.from_dict({name: np.asarray(value).tolist() for name, value in fields.items()})


def random_network(seed, dim=2, width=2, depth=3, scale=1.0, eps=1.0, delta=1.0):
    normal = np.random.default_rng(seed).standard_normal
    return network(
        eps=eps,
        delta=delta,
        w_in=normal((width, dim)),
        b_in=normal(width) / 2,
        w=scale * normal((depth, width, width)),
        b=normal((depth, width)) / 2,
        w_out=normal(width),
        b_out=normal(),
    )


def changed(net, **fields):
    return network(**net.to_dict() | fields)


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


def exact(net, point):
    """The logit and each block's slopes, at 200 bits."""
    with mpmath.workprec(200):

        def layer(w, b, h):
            return [
                mpmath.tanh(mpmath.fdot(row, h) + bias)
                for row, bias in zip(w.tolist(), b.tolist(), strict=True)
            ]

        h, slopes = layer(net.w_in, net.b_in, [mpmath.mpf(x) for x in point]), []
        for w, b in zip(net.w, net.b, strict=True):
            steps = layer(w, b, h)
            slopes.append([1 - step**2 for step in steps])
            h = [net.eps * x + net.delta * step for x, step in zip(h, steps, strict=True)]
        return mpmath.fdot(net.w_out.tolist(), h) + net.b_out, slopes
