"""Networks that show a closed region to be possible in practice, and not only in exact arithmetic."""

import json
from collections.abc import Iterable

import numpy as np
import pandas as pd

import tunnelmap as tm
from analysis.reproduce.results import RESULTS
from tunnelmap.networks.place import TrainingData

FILE = RESULTS / "possible.jsonl"
_NOISE, _DRAWS, _ACCURACY = 1e-4, 20, 0.99
_WEIGHTS = ("w_in", "b_in", "w", "b", "w_out", "b_out")


def circle() -> TrainingData:
    """The points on which a network must stay accurate: the training points of seed 0."""
    data = tm.load(RESULTS / "examples").network(alpha=1, seed=0).data
    assert data is not None
    return data


def norm(network: tm.Network) -> float:
    """The least weight bound that it keeps."""
    return float(np.linalg.norm(network.w, 2, axis=(1, 2)).max())


def is_robust(network: tm.Network, data: TrainingData) -> bool:
    """Whether it is accurate in float32 after every one of some random disturbances of all its weights."""
    random, eps, delta = np.random.default_rng(0), np.float32(network.eps), np.float32(network.delta)
    for _ in range(_DRAWS):
        exact = (np.asarray(getattr(network, name)) for name in _WEIGHTS)
        w_in, b_in, w, b, w_out, b_out = (
            np.asarray(x * (1 + _NOISE * random.choice([-1, 1], x.shape)), np.float32) for x in exact
        )
        state = np.tanh(data.points.astype(np.float32) @ w_in.T + b_in)
        for matrix, bias in zip(w, b, strict=True):
            state = eps * state + delta * np.tanh(state @ matrix.T + bias)
        if np.mean((state @ w_out + b_out >= 0) == (data.targets > 0.5)) < _ACCURACY:
            return False
    return True


def keep_smallest(closed: Iterable[tm.Network]) -> None:
    """For each ε and δ, the robust one of these networks that has the least norm."""
    data, smallest = circle(), dict[tuple[float, float], tm.Network]()
    for network in sorted(closed, key=norm):
        if (network.eps, network.delta) not in smallest and is_robust(network, data):
            smallest[network.eps, network.delta] = network
    FILE.write_text("".join(f"{json.dumps(smallest[key].to_dict())}\n" for key in sorted(smallest)))


def stored() -> list[tm.Network]:
    return [tm.Network.from_dict(json.loads(line)) for line in FILE.read_text().splitlines()]


def least_bounds() -> pd.DataFrame:
    """For each ε and δ, the weight bound from which on a stored network shows that closing is possible."""
    return pd.DataFrame({"eps": x.eps, "delta": x.delta, "least_bound": norm(x)} for x in stored())
