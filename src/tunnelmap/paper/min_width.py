"""The slides on the least width, max(n, m), at which deep networks with abs and leaky ReLU approximate."""

from itertools import pairwise, product
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from tunnelmap.analysis.figures import style
from tunnelmap.paper.result import Experiment, Materials, Result, claim
from tunnelmap.rounding import lower

_WIDTHS, _LEAST, _DEPTH, _SEEDS, _STEPS, _SIDE = (1, 2, 3), 2, 6, 12, 1500, 12
_FRESH_SIDE = 47
# σ(z) = max(z, a z), with the a of the odd and the even layers.
_ACTIVATIONS = {"abs": (-1, -1), "leaky ReLU": (0.2, 0.2), "both in turn": (-1, 0.2)}
_TARGETS = ("n = 2, m = 1: ‖x‖²", "n = 1, m = 2: half a circle")


def _targets(side: int) -> tuple[Tensor, Tensor]:
    """Inputs and outputs (target, 2, side² points). What a target lacks is zero."""
    square = torch.cartesian_prod(*[torch.linspace(-1, 1, side)] * 2).T
    line = torch.linspace(-1, 1, side**2)
    inputs = torch.stack([square, torch.stack([line, 0 * line])])
    bowl, angle = square.square().sum(0), line * torch.pi / 2
    return inputs, torch.stack([torch.stack([bowl, 0 * bowl]), torch.stack([angle.cos(), angle.sin()])])


def _variance(outputs: Tensor) -> Tensor:
    return outputs.var(-1, correction=0).sum(-1)


def trained_errors(steps: int) -> pd.DataFrame:
    """Each network's squared `error` as a share of its target's variance, and the same on `fresh` points.

    Narrow networks are masked wide ones.
    """
    table = pd.DataFrame(
        product(range(2), _ACTIVATIONS, _WIDTHS, range(_SEEDS)),
        columns=["target", "activation", "width", "seed"],
    )
    training, fresh = (
        [each[table["target"].tolist()] for each in _targets(side)] for side in (_SIDE, _FRESH_SIDE)
    )
    mean, spread = training[1].mean(-1, keepdim=True), _variance(training[1]).sqrt()[:, None, None]
    most, random = max(_WIDTHS), torch.Generator().manual_seed(0)
    mask = (torch.arange(most) < torch.tensor(table["width"])[:, None])[..., None]
    leaks = torch.tensor([_ACTIVATIONS[name] for name in table["activation"]]).T[..., None, None]
    sizes = [2, *[most] * _DEPTH, 2]
    shapes = [(len(table), rows, columns) for columns, rows in pairwise(sizes)]
    weights = [torch.eye(*shape[1:]) + 0.4 * torch.randn(shape, generator=random) for shape in shapes]
    biases = [0.4 * torch.randn((*shape[:2], 1), generator=random) for shape in shapes]
    optimiser = torch.optim.Adam([each.requires_grad_() for each in (*weights, *biases)], 0.02, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)

    def errors(h: Tensor, outputs: Tensor) -> Tensor:
        for layer in range(_DEPTH):
            z = torch.baddbmm(biases[layer] * mask, weights[layer] * mask, h)
            h = z * (1 + leaks[layer % 2]) / 2 + z.abs() * ((1 - leaks[layer % 2]) / 2)
        misses = mean + spread * torch.baddbmm(biases[-1], weights[-1], h) - outputs
        return misses.square().sum(1).mean(-1) / _variance(outputs)

    for _ in range(steps):
        optimiser.zero_grad()
        errors(*training).sum().backward()
        optimiser.step()
        schedule.step()
    return table.assign(error=errors(*training).detach().numpy(), fresh=errors(*fresh).detach().numpy())


def floors() -> tuple[float, float]:
    """What width 1 must leave of each target's variance, on the fresh points.

    It sees the square through one projection, of which a polynomial is as good a function as any. Its two
    outputs lie on a line, and none comes nearer to the half circle than its main axis.
    """
    (square, _), ((bowl, _), curve) = (each.double().numpy() for each in _targets(_FRESH_SIDE))
    projections = (np.array([np.cos(t), np.sin(t)]) @ square for t in np.linspace(0, np.pi / 4, 16))
    left = min((bowl - np.polynomial.Polynomial.fit(u, bowl, 10)(u)).var() for u in projections)
    axes = np.linalg.eigvalsh(np.cov(curve))
    return float(left / bowl.var()), float(axes[0] / axes.sum())


def _result(materials: Materials) -> Result:
    table, figure = trained_errors(int(_STEPS * materials.effort)), style.new_figure(10, 4.3)
    axes, least = figure.subplots(1, 2, sharey=True), floors()
    for ax, floor, (target, rows) in zip(axes, least, table.groupby("target"), strict=True):
        parts: Any = zip(
            rows.groupby("activation", sort=False), style.colours(3), "os^", (-0.15, 0, 0.15), strict=True
        )
        for (name, part), colour, marker, shift in parts:
            ax.scatter(
                part["width"] + shift, part["error"], s=12, color=colour, marker=marker, alpha=0.7, label=name
            )
        style.tidy(
            ax,
            title=_TARGETS[int(str(target))],
            yscale="log",
            ylabel="training error / variance",
            xlabel="width",
        )
        ax.set_xticks(_WIDTHS, ["1, below", "2 = max(n, m)", "3, above"])
        ax.axhline(floor, color="black", linestyle="--", linewidth=0.8, label="floor of width 1")
    style.legend_below(figure, 4)
    below = table[table["width"] < _LEAST].groupby("target")["fresh"].min().to_numpy()
    both = table[(table["width"] == _LEAST) & (table["activation"] == "both in turn")]
    at, source = both.groupby("target")["fresh"].min().to_numpy(), "Slides, Cai's theorems"
    claims = [
        claim(
            "Below the width max(n, m), networks do not approximate",
            source,
            f"on fresh points the best leave {below[0]:.2f} and {below[1]:.2f} of the variance, "
            f"and the floors are {lower(least[0], 2)} and {lower(least[1], 2)}",
            (below >= 0.999 * np.array(least)).all(),
        ),
        claim(
            "At the width max(n, m), abs and leaky ReLU together approximate",
            source,
            f"the best of {_SEEDS} seeds leave {at[0]:.1e} and {at[1]:.1e}",
            (at < below / 10).all(),
        ),
    ]
    caption = (
        f"Every one of {_SEEDS} seeds, with {_DEPTH} hidden layers. "
        "The theorems speak of the best network, and training often misses it."
    )
    return Result(caption, figure, claims)


EXPERIMENT = Experiment("width", "The minimum width", _result)
