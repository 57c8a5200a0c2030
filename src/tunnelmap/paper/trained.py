"""The paper's trained examples: a typical network of each setting, and how often its outcome occurs."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import tunnelmap as tm
from tunnelmap.analysis.figures import style
from tunnelmap.paper.result import Claim, Experiment, Materials, Result, claim, percent, side_by_side

PROTOCOLS = ("plain", "rollback")
_ONE_LAYER = "data=parabola model.depth=1 model.block=canonical model.inner_width=1"
_TWO_LAYERS = "data=parabola model.depth=2"
# The paper's examples are best picks, and its authors' notebooks train up to ten times for one.
_FINDABLE = 0.1

# What was measured under one protocol, and whether it bears the claim out.
Finding = tuple[str, object]


class Example(NamedTuple):
    """`shown` is the outcome of the paper's picture."""

    settings: str
    shown: str
    says: str


EXAMPLES = {
    "1": Example("model.eps=0 model.depth=5", "tunnel", "A narrow MLP can leave a tunnel on Circle"),
    "10a": Example(
        f"{_ONE_LAYER} model.eps=0 train.epochs=100", "tunnel", "One MLP layer can lack a minimum"
    ),
    "10b": Example(_ONE_LAYER, "closed", "One residual layer at α = 1 can find the parabola's minimum"),
    "11": Example(
        f"{_TWO_LAYERS} train.epochs=200", "closed", "Two layers at ε = δ = 1 can find the minimum"
    ),
    "12": Example(
        f"{_TWO_LAYERS} model.eps=20 model.delta=20 train.epochs=200",
        "closed",
        "At ε = δ = 20 a minimum can appear",
    ),
    "13": Example(
        f"{_TWO_LAYERS} model.delta=0.3 model.init_weights={{w:[-5,5]}}",
        "closed",
        "At δ = 0.3 large starting weights can give a minimum",
    ),
    "14": Example(f"{_TWO_LAYERS} model.eps=0.01", "tunnel", "At α = 100 the fit can lack a minimum"),
    "16": Example(
        "model.delta=0.1 model.depth=20 train.epochs=100", "tunnel", "α = 0.1 at depth 20 can leave a tunnel"
    ),
    "17": Example("model.depth=10", "closed", "α = 1 at depth 10 can close the region"),
    "18": Example(
        "data=xor model.eps=0.1 model.depth=6", "tunnel", "α = 10 can lack a saddle near XOR's origin"
    ),
    "19": Example("data=xor train.epochs=100", "closed", "α = 1 can have a saddle near XOR's origin"),
    "20": Example(
        "model.eps=0 model.depth=1 model.width=3", "closed", "One MLP layer of width 3 can close the region"
    ),
}


def sweep_of(name: str) -> str:
    return f"{EXAMPLES[name].settings} train.protocol=[{','.join(PROTOCOLS)}]"


def by_protocol(
    materials: Materials, text: str, source: str, lead: str, test: Callable[[Materials], Finding]
) -> Claim:
    """A claim on training needs a correction if it holds under one protocol alone."""
    values, passed = zip(*(test(materials.under(each)) for each in PROTOCOLS), strict=True)
    measured = ", and ".join(f"{value} under {each}" for value, each in zip(values, PROTOCOLS, strict=True))
    return claim(text, source, f"{lead} {measured}", all(passed), any(passed))


def _frequency(materials: Materials, name: str) -> Claim:
    example = EXAMPLES[name]

    def share(part: Materials) -> Finding:
        rows = part.rows[name]
        table = tm.rates(rows, rows["outcome"] == example.shown, by=[])
        return percent(table), table["mean_low"][0] > _FINDABLE

    lead = f"of {materials.rows[name]['seed'].nunique()} seeds, {example.shown} in"
    return by_protocol(materials, example.says, f"Figure {name}", lead, share)


def _result(names: list[str], materials: Materials) -> Result:
    """The plane has a panel for each protocol. The line has the paper's panels, for the plain one."""

    def typical(name: str, protocol: str = "plain") -> tm.Network:
        return materials.typical(materials.under(protocol).rows[name])

    if len(names) > 1:
        figure = side_by_side({f"Figure {name}, plain protocol": typical(name) for name in names})
    elif "parabola" in EXAMPLES[names[0]].settings:
        figure = tm.plot(typical(names[0]))
        figure.set_label(f"Plain protocol: {figure.get_label()}")
    else:
        figure = side_by_side({f"{each} protocol": typical(names[0], each) for each in PROTOCOLS})
    claims = [_frequency(materials, name) for name in names]
    counts = [f"{each.source}: {each.measured}." for each in claims]
    caption = f"Of the commonest outcome, the network with the median test loss. {' '.join(counts)}"
    return Result(caption, figure, claims)


def _experiment(number: str) -> Experiment:
    names = [name for name in EXAMPLES if name.rstrip("ab") == number]
    sweeps = {name: sweep_of(name) for name in names}
    return Experiment(number, f"Figure {number}", partial(_result, names), sweeps)


def _data_sets(materials: Materials) -> Result:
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
        ax.locator_params(nbins=5)
    style.legend_below(figure, 2)
    return Result("The training points of seed 0. Circle needs a minimum, and XOR a saddle.", figure, [])


EXPERIMENTS = [
    *map(_experiment, dict.fromkeys(name.rstrip("ab") for name in EXAMPLES)),
    Experiment(
        "15",
        "Figure 15",
        _data_sets,
        {name: f"data={name} train.epochs=0 seeds=1" for name in ("circle", "xor")},
    ),
]
