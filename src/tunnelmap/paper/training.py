"""What the paper says of training, beyond its pictures."""

import numpy as np
import pandas as pd

import tunnelmap as tm
from tunnelmap.paper.exhibit import Claim, Exhibit, Experiment, Materials, claim, percent
from tunnelmap.paper.trained import EXAMPLES, plain, sweep_of

# What is taken for "rarely", and for a fit that is "much" worse.
_RARE, _WORSE = 0.1, 3
_SMALL = "model.init_scale=[0.01,1]"


def _signs(materials: Materials) -> Claim:
    trained, initial = plain(materials, "11"), materials.rows["11 untrained"]
    before, after = (
        np.array([materials.network(row).w.ravel() for _, row in rows.sort_values("seed").iterrows()])
        for rows in (initial, trained)
    )
    flipped = pd.Series((np.sign(before) != np.sign(after)).mean(axis=1), trained.sort_values("seed").index)
    table = tm.rates(trained, flipped.loc[trained.index], by=[])
    measured = f"{percent(table)} of the block weights of Figure 11's setting end with another sign"
    return claim("Training rarely changes a weight's sign", "Remark 5.2", measured, table["mean"][0] <= _RARE)


def _small_start(materials: Materials) -> Claim:
    usual, scaled = (
        tm.compare(materials.rows[name], "init_scale", 1, 0.01) for name in ("small", "all small")
    )
    measured = (
        f"a scale of 0.01 changes the closed share by {percent(usual, 'difference')} on the blocks, "
        f"and by {percent(scaled, 'difference')} on all parameters without batch norm"
    )
    holds, corrected = (table["difference_high"][0] < 0 for table in (usual, scaled))
    return claim(
        "Starting nearer to 0 brings the tunnel back at α = 1", "Section 1", measured, holds, corrected
    )


def _explained(materials: Materials, name: str, theorem: str, text: str) -> Claim:
    rows = materials.rows[name]
    tunnels = rows[rows["outcome"] == "tunnel"]
    columns = f"^theorem_{theorem.replace('.', '_')}(_general)?$"
    certified = tunnels.filter(regex=columns).eq("certified").any(axis=1)
    measured = f"Theorem {theorem} certifies {certified.sum()} of the {len(tunnels)} failures"
    return claim(text, "Section 5.2.2", measured, certified.mean() > 0.5)


def _worse(materials: Materials, name: str, text: str) -> Claim:
    loss, usual = (plain(materials, each)["test_loss"].median() for each in (name, "11"))
    measured = f"median test loss {loss:.2g}, against {usual:.2g} at ε = δ = 1"
    return claim(text, f"Figure {name}", measured, loss > _WORSE * usual)


def _robust(materials: Materials) -> Claim:
    wide, deep = (plain(materials, name)["outcome"].eq("closed").mean() for name in ("20", "17"))
    measured = f"closed in {wide:.0%} against {deep:.0%} of the seeds"
    return claim(
        "The augmented MLP is more robust than the narrow ResNet", "Figure 20", measured, wide > deep
    )


def _exhibit(materials: Materials) -> Exhibit:
    claims = [
        _small_start(materials),
        _signs(materials),
        _worse(materials, "12", "Large ε and δ spoil the fit at the same α"),
        _worse(materials, "13", "A small δ spoils the fit, though it has critical points"),
        _explained(
            materials, "16", "3.10", "Theorem 3.10 still holds after training, and so explains Figure 16"
        ),
        _explained(materials, "18", "4.17", "Figure 18 aligns with the conditions of Theorem 4.17"),
        _robust(materials),
    ]
    return Exhibit("", None, claims)


EXPERIMENT = Experiment(
    "training",
    "Claims on training",
    _exhibit,
    {
        **{name: sweep_of(name)[name] for name in ("11", "12", "13", "16", "17", "18", "20")},
        "11 untrained": f"{EXAMPLES['11'].settings} train.epochs=0",
        "small": _SMALL,
        "all small": f"{_SMALL} model.init_scope=all model.batch_norm=false",
    },
)
