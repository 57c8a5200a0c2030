"""What the paper says of training, beyond its pictures."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import tunnelmap as tm
from tunnelmap.paper.result import Claim, Experiment, Materials, Result, claim, percent
from tunnelmap.paper.trained import EXAMPLES, Finding, by_protocol, sweep_of

# What is taken for "rarely", and for a fit that is "much" worse.
_RARE, _WORSE = 0.1, 3
_SMALL = "model.init_scale=[0.01,1]"


def _small_start(materials: Materials) -> Claim:
    usual, scaled = (
        tm.compare(materials.rows[name], "init_scale", 1, 0.01, "tunnel_rate")
        for name in ("small", "all small")
    )
    measured = (
        f"a scale of 0.01 changes the tunnel rate by {percent(usual, 'difference', ' points')} "
        f"on the blocks, and by {percent(scaled, 'difference', ' points')} "
        "on all parameters without batch norm"
    )
    holds, corrected = (table["difference_low"][0] > 0 for table in (usual, scaled))
    return claim(
        "Starting nearer to 0 brings the tunnel back at α = 1", "Section 1", measured, holds, corrected
    )


def _weights(materials: Materials, rows: pd.DataFrame) -> pd.DataFrame:
    """The blocks' weights by seed."""
    return pd.DataFrame([materials.network(row).w.ravel() for _, row in rows.iterrows()], rows["seed"])


def _flips(initial: pd.DataFrame, materials: Materials) -> Finding:
    rows = materials.rows["11"]
    flipped = (_weights(materials, rows) * initial < 0).mean(axis=1)
    table = tm.rates(rows, rows["seed"].map(flipped), by=[])
    return percent(table), table["mean"][0] <= _RARE


def _first_signs(initial: pd.DataFrame, materials: Materials) -> Finding:
    rows = materials.rows["11"]
    has_negative = rows["seed"].map((initial < 0).any(axis=1))
    some, none = (tm.rates(rows[each], by=[]) for each in (has_negative, ~has_negative))
    measured = " against ".join(percent(each, "expressivity") for each in (some, none))
    return measured, some["expressivity_low"][0] > none["expressivity_high"][0]


def _losses(name: str, other: str, is_met: Callable[[float], bool], materials: Materials) -> Finding:
    loss, usual = (materials.rows[each]["test_loss"].median() for each in (name, other))
    return f"{loss:.2g} against {usual:.2g}", is_met(loss / usual)


def _is_worse(ratio: float) -> bool:
    return ratio > _WORSE


def _is_alike(ratio: float) -> bool:
    return 1 / 1.5 < ratio < 1.5


def _linear_share(materials: Materials) -> Finding:
    """Where the blocks only pass their input on, the slope is the output weight."""
    network = materials.typical(materials.rows["13"])
    slopes = network.gradient(np.linspace(-1, 1, 1001)[:, None]) / network.w_out
    share = (abs(slopes - 1) < 0.1).mean()
    return f"{share:.0%}", share > 0.5


def _usual_tunnel(materials: Materials) -> Finding:
    rows = materials.rows["16"]
    table = tm.rates(rows, rows["outcome"] == "tunnel", by=[])
    return percent(table), table["mean_low"][0] > 0.5


def _explained(name: str, theorem: str, materials: Materials) -> Finding:
    tunnels = materials.rows[name].query("outcome == 'tunnel'")
    certified = tunnels.filter(regex=f"^{theorem}(_general)?$").eq("certified").any(axis=1)
    return f"{certified.sum()} of {len(tunnels)}", certified.mean() > 0.5


def _accuracies(materials: Materials) -> Finding:
    balanced, large = (materials.rows[name]["test_accuracy"].median() for name in ("19", "18"))
    return f"{balanced:.1%} against {large:.1%}", balanced > large


def _robust(materials: Materials) -> Finding:
    wide, deep = (materials.rows[name]["outcome"].eq("closed").mean() for name in ("20", "17"))
    return f"{wide:.0%} against {deep:.0%}", wide > deep


def _augmented(materials: Materials) -> Claim:
    wide, deep = (materials.typical(materials.under("plain").rows[name]) for name in ("20", "17"))
    points = [point.position for point in tm.critical_points(wide)]
    ranks = np.linalg.matrix_rank(wide.jacobians(np.reshape(points, (-1, wide.dim))))
    regular = int((ranks == wide.width).all(axis=1).sum())
    few, many = (sum(weights.numel() for weights in each.to_torch().parameters()) for each in (wide, deep))
    return claim(
        "An augmented MLP has a critical point with regular Jacobians, and needs fewer parameters",
        "Section 2.4, Figure 20",
        f"{regular} of its {len(points)} critical points; {few} parameters against {many}",
        regular and few < many,
    )


def _result(materials: Materials) -> Result:
    initial, under_both = _weights(materials, materials.rows["11 untrained"]), partial(by_protocol, materials)
    claims = [
        _small_start(materials),
        under_both(
            "Training rarely changes a weight's sign",
            "Remark 5.2",
            "the blocks' weights of Figure 11's setting that end with another sign:",
            partial(_flips, initial),
        ),
        under_both(
            "The result depends strongly on the first signs",
            "Remark 5.2",
            "a minimum, with a negative first weight against none:",
            partial(_first_signs, initial),
        ),
        under_both(
            "Large ε and δ spoil the fit at the same α",
            "Figure 12",
            "the median test loss, against ε = δ = 1:",
            partial(_losses, "12", "11", _is_worse),
        ),
        under_both(
            "A small δ spoils the fit, though it has critical points",
            "Figure 13",
            "the median test loss, against ε = δ = 1:",
            partial(_losses, "13", "11", _is_worse),
        ),
        under_both(
            "A small δ leaves the map almost piecewise linear",
            "Figure 13",
            "the part of the domain on which a typical network's slope is within 10% of the skips' own:",
            _linear_share,
        ),
        under_both(
            "At α = 100 the fit is like that of an MLP",
            "Figure 14",
            "the median test loss, against Figure 10a:",
            partial(_losses, "14", "10a", _is_alike),
        ),
        under_both(
            "At α = 0.1 a ResNet behaves like a neural ODE, and so leaves a tunnel",
            "Section 5.2.2",
            "Figure 16's setting has a tunnel in",
            _usual_tunnel,
        ),
        under_both(
            "Theorem 3.10 still holds after training, and so explains Figure 16",
            "Section 5.2.2",
            "it certifies these of the tunnels:",
            partial(_explained, "16", "theorem_3_10"),
        ),
        under_both(
            "Figure 18 aligns with the conditions of Theorem 4.17",
            "Section 5.2.2",
            "it certifies these of the tunnels:",
            partial(_explained, "18", "theorem_4_17"),
        ),
        under_both(
            "On XOR, α = 1 is more accurate than α = 10",
            "Figures 18 and 19",
            "the median test accuracy, after 100 and 300 epochs:",
            _accuracies,
        ),
        under_both(
            "The augmented MLP is more robust than the narrow ResNet", "Figure 20", "closed in", _robust
        ),
        _augmented(materials),
    ]
    return Result("", None, claims)


EXPERIMENT = Experiment(
    "training",
    "Claims on training",
    _result,
    {
        **{name: sweep_of(name) for name in EXAMPLES},
        "11 untrained": f"{EXAMPLES['11'].settings} train.epochs=0",
        "small": _SMALL,
        "all small": f"{_SMALL} model.init_scope=all model.batch_norm=false",
    },
    has_figure=False,
)
