"""A paragraph for a paper's methods section, from what the study holds."""

import pandas as pd

from tunnelmap.analysis.figures import labels
from tunnelmap.analysis.stats.resampling import DRAWS
from tunnelmap.data.sets import DataSet, data_sets
from tunnelmap.proofs.goals import goal_named
from tunnelmap.store.keys import cell_columns
from tunnelmap.training.settings import Cell

_PROTOCOLS = {
    "plain": "the weights of the last epoch were judged",
    "rollback": "the best weights so far on the test data were restored after each epoch, and judged",
}
# Each is said where its setting is not at the default throughout.
_OPTIONS = {
    "data_args": "The data was drawn with the arguments {}.",
    "gap": "The empty band between the classes had the width {}, where the outer radius is 1.",
    "noise": "The share of the training labels that were flipped was {}.",
    "weight_decay": "The weight decay on all parameters was {}.",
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


def methods(networks: pd.DataFrame, cells: pd.DataFrame, versions: list[str]) -> str:
    def values(name: str) -> str:
        return _listed(
            [labels.plain(value) for value in sorted(cells[name].unique())], cells[name].dtype.kind in "if"
        )

    closed = {goal_named(data_sets().get(name, DataSet).goal).meaning for name in cells["data"]}
    protocols = (
        f"under the {name} protocol {_PROTOCOLS[name]}" for name in sorted(cells["protocol"].unique())
    )
    sampled, total = cells["sampled"].sum(), len(networks)
    is_file = cells["file"] != "none"
    data = _listed(sorted({*cells["data"][~is_file], *cells["file"][is_file]}), False)
    own = sorted(set(cells["block"][cells["graph"] != "none"]))
    arguments = f", with the arguments {values('args')}" * bool((cells["args"] != "none").any())
    proof = "by enclosures of the network over boxes, or by a certificate that it has no critical point"
    sentences = [
        f"We trained {total:,} {'networks' if own else 'residual networks h ← εh + δf(h)'} in {len(cells):,} "
        f"cells, with {labels.sample_size(cells)} each, using "
        f"tunnelmap{' ' * bool(versions)}{_listed(versions, False)}.",
        *[
            f"The channel ratio α = δ/ε was {values('alpha')}, with ε {values('eps')}; the depth "
            f"{values('depth')}; the width {values('width')}; the block {values('block')} with the "
            f"activation {values('activation')} and batch norm {values('batch_norm')}; and the initial scale "
            f"{values('init_scale')}, applied to {values('init_scope')}."
        ]
        * bool((cells["activation"] != "none").any()),
        *[f"The model was made with our own {_listed(own, False)}{arguments}."] * bool(own),
        *["Some starting weights were given by hand."] * bool((cells["init_weights"] != "none").any()),
        *["Networks of the kind ode are the flows of which those blocks are Euler steps."]
        * bool((cells["kind"] == "ode").any()),
        f"The data was {data}, with {values('train_size')} training points.",
        f"Training took {values('epochs')} epochs of {values('optimizer')} in float32, at a rate of "
        f"{values('lr')} and in batches of {values('batch_size')}; {'; '.join(protocols)}.",
        *(
            text.format(values(x))
            for x, text in _OPTIONS.items()
            if (cells[x] != cell_columns(Cell())[x]).any()
        ),
        "A seed fixes the data, the initial weights and the batch order, and is shared between cells. "
        "No network was dropped or trained again for its result.",
        f"A network is closed if {', or, as its data demands, if '.join(sorted(closed))}, and has a "
        f"tunnel if not; the domain had the half-width {values('box')}.",
        f"{sampled:,} verdicts are sampled and not proved. The others are proved {proof}."
        if sampled
        else f"Every such verdict is proved, rounding error included, {proof}.",
        f"Of all networks, {', '.join(f'{cells[name].sum():,} {name}' for name in ('unfitted', 'diverged'))} "
        f"and {cells['undecided'].sum():,} undecided ones count against expressivity (closed / networks), "
        "and are left out of the tunnel rate (tunnel / (tunnel + closed)).",
        "A cell's rate has a 95% Wilson interval. Contours, crossovers and exponents have 95% percentile "
        f"intervals from {DRAWS:,} resamples of whole seeds.",
    ]
    return " ".join(sentences)


def _listed(values: list[str], is_ordered: bool) -> str:
    if len(values) > _MOST_LISTED and is_ordered:
        return f"at {len(values):,} values from {values[0]} to {values[-1]}"
    return " or ".join(filter(None, [", ".join(values[:-1]), *values[-1:]]))
