"""A paper's methods section, from what the study holds."""

from importlib.metadata import version

import pandas as pd

from tunnelmap.analysis.figures.study import labels
from tunnelmap.analysis.report.tables import escaped
from tunnelmap.analysis.stats.resampling import DRAWS
from tunnelmap.store.keys import cell_columns, setting_columns
from tunnelmap.store.tables import goals_in, words_of
from tunnelmap.training.settings import TRAINING_STEP, Cell

_CITED, _KEY = "Kuehn, Kuntz and Wöhrer (2026)", "kuehn2026tunnel"
REFERENCES = rf"""@misc{{{_KEY},
  author        = {{Kuehn, Christian and Kuntz, Sara-Viola and W{{\"o}}hrer, Tobias}},
  title         = {{Universal Approximation Constraints of Narrow {{ResNets}}: The Tunnel Effect}},
  year          = {{2026}},
  eprint        = {{2603.28591}},
  archivePrefix = {{arXiv}},
  primaryClass  = {{math.DS}}
}}

@misc{{tunnelmap,
  author = {{{{The tunnelmap authors}}}},
  title  = {{tunnelmap: How Often Narrow {{ResNets}} Fail Through a Tunnel, with a Proof for Every Verdict}},
  year   = {{2026}},
  note   = {{Software, version {version("tunnelmap")}}}
}}"""
_PROTOCOLS = {
    "plain": "judged the weights of the last epoch",
    "rollback": "restored the best weights so far on the test data after each epoch, and judged those",
}
_BLOCKS = {
    "outer": "blocks h ← εh + δσ(Wh + b)",
    "canonical": "blocks h ← εh + δ(Vσ(Wh + b) + c)",
    "rezero": "ReZero blocks h ← εh + δgσ(Wh + b), whose trained factor g starts at 0",
    "highway": "highway blocks h ← ε(1 - T)h + δTσ(Wh + b), with a trained gate T",
    "post_activation": "blocks h ← σ(εh + δ(Wh + b))",
}
_DATA = {
    "circle": "the Circle task, in which a ring of one class surrounds a disc of the other",
    "ball": "the Ball task, in which a shell of one class surrounds a ball of the other",
    "rings": "the Rings task, in which a disc and the rings around it are each a class",
    "link": "the Link task, whose two classes lie around linked circles or spheres",
    "xor": "the XOR task, whose classes lie in alternate quarters of a square",
    "parabola": "samples of a parabola",
}
_OPTIMISERS = {"adam": "Adam", "adamw": "AdamW", "sgd": "SGD", "lbfgs": "L-BFGS", "rmsprop": "RMSprop"}
_LOSSES = {
    "cross_entropy": "the cross-entropy",
    "mse": "the mean squared error",
    "hinge": "the hinge loss against targets of ±1",
    TRAINING_STEP: "that of our own module's training step",
}
_NORMS = {"on": "with", "off": "without", "off or on": "both with and without"}
# Each is said where its setting is not at the default throughout.
_OPTIONS = {
    "kind": "The kind of model was {}, where an ode is the flow of which the blocks are Euler steps.",
    "classes": "The data had {} classes, and beyond two a network gave a score for each.",
    "init_scale": "The initial weights were scaled by {}.",
    "init_scope": "The scope of that scale was {}.",
    "init_weights": "Some initial weights were given by hand.",
    "data_args": "The data was drawn with the arguments {}.",
    "gap": "The empty band between the classes had the width {}, where the outer radius is 1.",
    "thickness": "The points lay within {} of the linked circles or spheres.",
    "noise": "The share of the training labels that were flipped was {}.",
    "weight_decay": "The weight decay was {}.",
    "momentum": "The momentum was {}.",
    "clip": "Each network's gradient was clipped to the norm {}.",
    "schedule": "The schedule of the learning rate was {}.",
    "warmup": "The share of the steps in which the rate rose linearly was {}.",
    "weight_bound": "After every step, each block's W was scaled down to a spectral norm of at most {}.",
    "scale_input": "The forward pass multiplied the input layer's weights and bias by {}.",
    "scale_blocks": "The forward pass multiplied each block's W by {}.",
    "scale_output": "The forward pass multiplied the output weights by {}.",
    "start_from": "Each network started from the trained one with its seed in the study {}.",
}
_MOST_LISTED = 7


def methods(networks: pd.DataFrame, cells: pd.DataFrame, versions: list[str], domains: list[str]) -> str:
    """Three paragraphs: on the networks, their training and their verdicts."""
    start = (
        f"We measured the tunnel effect of {_CITED} with tunnelmap{' ' * bool(versions)}"
        f"{_listed(versions, False)}. We trained {len(networks):,} "
        f"{'networks' if (cells['graph'] != 'none').any() else 'residual networks'} in all, with "
        f"{labels.sample_size(cells)} for each of {len(cells):,} combinations of settings."
    )
    paragraphs = [[start, *_models(cells)], _training(cells), _verdicts(cells, domains)]
    return "\n\n".join(" ".join(filter(None, each)) for each in paragraphs)


def methods_in_latex(text: str) -> str:
    paragraphs = (escaped(x).replace(escaped(_CITED), rf"\citet{{{_KEY}}}") for x in text.split("\n\n"))
    cited = "\n\n".join(paragraphs).replace(" with tunnelmap", r" with tunnelmap \citep{tunnelmap}", 1)
    return "% Needs \\usepackage{natbib}, and references.bib.\n" + cited


def _values(cells: pd.DataFrame, name: str, names: dict[str, str] | None = None) -> str:
    values = [labels.plain(value) for value in sorted(cells[name].unique())]
    return _listed([(names or {}).get(x, x) for x in values], cells[name].dtype.kind in "if")


def _models(cells: pd.DataFrame) -> list[str]:
    own, stacks = cells[cells["graph"] != "none"], cells[cells["activation"] != "none"]
    arguments = f", with the arguments {_values(own, 'args')}" * bool((own["args"] != "none").any())
    sentences = [f"Our own code defined {_values(own, 'block')}{arguments}."] * bool(len(own))
    if stacks.empty:
        return sentences
    weights = stacks[["eps", "delta"]]
    path = f"ε was {_values(stacks, 'eps')}"
    if weights["eps"].nunique() > 1 and (weights.max(axis=1) == 1).all():
        path = "the larger of ε and δ was 1"
    return [
        f"Between its input and output layers, each network had width {_values(stacks, 'width')} and a "
        f"depth of {_values(stacks, 'depth')}, and was made of {_values(stacks, 'block', _BLOCKS)}.",
        f"The activation σ was {_values(stacks, 'activation')}, {_NORMS[_values(stacks, 'batch_norm')]} "
        "batch normalisation before it.",
        *sentences,
        f"The channel ratio α = δ/ε was {_values(stacks, 'alpha')}, while {path}.",
    ]


def _training(cells: pd.DataFrame) -> list[str]:
    data = cells.assign(data=cells["file"].where(cells["file"] != "none", cells["data"]))
    protocols = [f"under the {x} protocol we {_PROTOCOLS[x]}" for x in sorted(cells["protocol"].unique())]
    kept = ", and ".join(protocols) if len(protocols) > 1 else protocols[0].partition("protocol ")[2]
    return [
        f"The networks learned from {_values(cells, 'train_size')} points of {_values(data, 'data', _DATA)}.",
        f"We trained them in single precision with {_values(cells, 'optimizer', _OPTIMISERS)} for "
        f"{_values(cells, 'epochs')} epochs, at a learning rate of {_values(cells, 'lr')} and in batches of "
        f"{_values(cells, 'batch_size')}.",
        *_own_training(cells),
        f"{kept[0].upper()}{kept[1:]}.",
        *(
            text.format(_values(cells, x))
            for x, text in _OPTIONS.items()
            if x in setting_columns(cells) and (cells[x] != cell_columns(Cell())[x]).any()
        ),
        "A seed fixed the data, the initial weights and the batch order, and all settings shared the seeds. "
        "No network was dropped or trained again for its result.",
    ]


def _own_training(cells: pd.DataFrame) -> list[str]:
    if "loss" not in setting_columns(cells):
        return []
    has_signs = ((cells["loss"] == "mse") & (cells["data"] != "parabola")).any()
    names = _LOSSES | ({"mse": f"{_LOSSES['mse']} against targets of ±1"} if has_signs else {})
    own = cells[cells["formulas"].str.contains("=configure_optimizers")]
    return [
        f"The loss was {_values(cells, 'loss', names)}.",
        f"{_values(own, 'block')} made its own optimiser, and the rate, decay and momentum that we give are "
        "the largest among its parameter groups, before any schedule." * bool(len(own)),
    ]


def _verdicts(cells: pd.DataFrame, domains: list[str]) -> list[str]:
    closed, words = {goal.meaning for goal in goals_in(cells)}, words_of(cells)
    asked = cells[cells["inner"] != "none"] if "inner" in setting_columns(cells) else cells[:0]
    proof = words("by bounding the network over boxes, or by a certificate that it has no critical point")
    unfitted, diverged, undecided = (cells[x].sum() for x in ("unfitted", "diverged", "undecided"))
    return [
        f"On the domain {_listed(domains, False)}, we call a network {words('closed')} if "
        f"{', or, as its data demands, if '.join(sorted(closed))}, and otherwise say that it "
        f"{words('has a tunnel')}.",
        f"Among several classes, the inner one was {_values(asked, 'inner')}, and the logit was the greatest "
        "other score less that class's."
        if len(asked)
        else "",
        f"Of these verdicts, {sampled:,} are sampled and not proved. The others are proved {proof}."
        if (sampled := cells["sampled"].sum())
        else f"Every such verdict is proved, rounding error included, {proof}.",
        words(
            "The closing rate is the share of all networks that are closed, and the tunnel rate is the "
            "share of tunnels among the networks that have one of these two verdicts."
        ),
        f"Neither applies to {unfitted:,} networks that were unfitted, {diverged:,} that diverged and "
        f"{undecided:,} that the proof left undecided." * bool(unfitted + diverged + undecided),
        "We give 95% Wilson intervals for the rates of single settings, and 95% percentile intervals from "
        f"{DRAWS:,} resamples of whole seeds for all other estimates.",
    ]


def _listed(values: list[str], is_ordered: bool) -> str:
    if len(values) > _MOST_LISTED and is_ordered:
        return f"one of {len(values):,} values from {values[0]} to {values[-1]}"
    return " or ".join(filter(None, [", ".join(values[:-1]), *values[-1:]]))
