"""The paper's trained examples: a typical network of each setting, and how often its outcome occurs."""

from functools import partial
from typing import NamedTuple

import pandas as pd

import tunnelmap as tm
from tunnelmap.analysis import style
from tunnelmap.paper.exhibit import Claim, Exhibit, Experiment, Materials, claim, percent, side_by_side

PROTOCOLS = ("plain", "rollback")
_ONE_LAYER = "data=parabola model.depth=1 model.block=canonical model.inner_width=1"
_TWO_LAYERS = "data=parabola model.depth=2"


class Example(NamedTuple):
    """`shown` is the outcome of the paper's picture."""

    settings: str
    shown: str
    says: str


EXAMPLES = {
    "1": Example("model.eps=0 model.depth=5", "tunnel", "A narrow MLP leaves a tunnel on Circle"),
    "10a": Example(f"{_ONE_LAYER} model.eps=0 train.epochs=100", "tunnel", "One MLP layer has no minimum"),
    "10b": Example(_ONE_LAYER, "closed", "One residual layer at α = 1 finds the parabola's minimum"),
    "11": Example(f"{_TWO_LAYERS} train.epochs=200", "closed", "Two layers at ε = δ = 1 find the minimum"),
    "12": Example(
        f"{_TWO_LAYERS} model.eps=20 model.delta=20 train.epochs=200",
        "closed",
        "At ε = δ = 20 a minimum appears",
    ),
    "13": Example(
        f"{_TWO_LAYERS} model.delta=0.3 model.init_weights={{w:[-5,5]}}",
        "closed",
        "At δ = 0.3 large starting weights give a minimum",
    ),
    "14": Example(
        f"{_TWO_LAYERS} model.eps=0.01", "tunnel", "At α = 100 the fit is that of an MLP, with no minimum"
    ),
    "16": Example(
        "model.delta=0.1 model.depth=20 train.epochs=100", "tunnel", "α = 0.1 at depth 20 leaves a tunnel"
    ),
    "17": Example("model.depth=10", "closed", "α = 1 at depth 10 closes the region"),
    "18": Example("data=xor model.eps=0.1 model.depth=6", "tunnel", "α = 10 has no saddle near XOR's origin"),
    "19": Example("data=xor train.epochs=100", "closed", "α = 1 has a saddle near XOR's origin"),
    "20": Example(
        "model.eps=0 model.depth=1 model.width=3", "closed", "One MLP layer of width 3 closes the region"
    ),
}


def sweep_of(name: str) -> dict[str, str]:
    return {name: f"{EXAMPLES[name].settings} train.protocol=[{','.join(PROTOCOLS)}]"}


def plain(materials: Materials, name: str) -> pd.DataFrame:
    rows = materials.rows[name]
    return rows[rows["protocol"] == "plain"]


def _exhibit(names: list[str], materials: Materials) -> Exhibit:
    """The plane has a panel for each protocol. The line has the paper's panels, for the plain one."""
    claims, rows = [_frequency(name, materials.rows[name]) for name in names], materials.rows[names[0]]
    if len(names) > 1:
        left, right = (materials.typical(plain(materials, name)) for name in names)
        figure = side_by_side(left, right, (f"Figure {name}, plain protocol" for name in names))
    elif rows["data"].iloc[0] == "parabola":
        figure = tm.plot(materials.typical(plain(materials, names[0])))
        figure.suptitle(f"plain protocol, {figure.get_suptitle()}", fontsize=10)
    else:
        left, right = (materials.typical(rows[rows["protocol"] == each]) for each in PROTOCOLS)
        figure = side_by_side(left, right, (f"{each} protocol" for each in PROTOCOLS))
    counts = [f"{each.source}: {each.measured}." for each in claims]
    figure.suptitle("\n".join([*counts, figure.get_suptitle()]).strip(), fontsize=10)
    return Exhibit(
        f"Of the commonest outcome, the network with the median test loss. {' '.join(counts)}", figure, claims
    )


def _frequency(name: str, rows: pd.DataFrame) -> Claim:
    """A picked example holds if it is the rule, and needs a correction if it is the exception."""
    example = EXAMPLES[name]
    table = tm.rates(rows, rows["outcome"] == example.shown, by=["protocol"])
    shares = " and ".join(
        f"{percent(table[k : k + 1])} under {each}" for k, each in enumerate(table["protocol"])
    )
    measured = f"{example.shown} in {shares}, of {table['networks'][0]} seeds each"
    return claim(
        example.says, f"Figure {name}", measured, (table["mean_low"] > 0.5).all(), table["mean"].any()
    )


def _experiment(number: str) -> Experiment:
    names = [name for name in EXAMPLES if name.rstrip("ab") == number]
    sweeps = {name: sweep_of(name)[name] for name in names}
    return Experiment(number, f"Figure {number}", partial(_exhibit, names), sweeps)


def _data_sets(materials: Materials) -> Exhibit:
    figure = style.new_figure(9, 5)
    for ax, (name, rows) in zip(figure.subplots(1, 2), materials.rows.items(), strict=True):
        data = materials.network(rows.iloc[0]).data
        assert data is not None
        for label, colour, marker in ((0, style.BLUE, "."), (1, style.VERMILION, "+")):
            ax.scatter(
                *data.points[data.targets == label].T,
                s=12,
                color=colour,
                marker=marker,
                lw=0.7,
                label=f"class {label}",
            )
        style.tidy(ax, title=f"{name}, {len(data.points):,} points", xlabel="$x_1$", ylabel="$x_2$", aspect=1)
    style.legend_below(figure, 2)
    return Exhibit("The training points of seed 0. Circle needs a minimum, and XOR a saddle.", figure, [])


EXPERIMENTS = [
    *map(_experiment, dict.fromkeys(name.rstrip("ab") for name in EXAMPLES)),
    Experiment(
        "15",
        "Figure 15",
        _data_sets,
        {name: f"data={name} train.epochs=0 seeds=1" for name in ("circle", "xor")},
    ),
]
