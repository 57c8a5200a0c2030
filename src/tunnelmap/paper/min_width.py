"""The slides on the least width, max(n, m), at which deep networks with abs and leaky ReLU approximate."""

from itertools import pairwise, product
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from tunnelmap.analysis import style
from tunnelmap.paper.exhibit import Exhibit, Experiment, Materials, claim

_WIDTHS, _LEAST, _DEPTH, _SEEDS, _STEPS, _SIDE = (1, 2, 3), 2, 6, 12, 1500, 12
# σ(z) = max(z, a z), with the a of the odd and the even layers.
_ACTIVATIONS = {"abs": (-1, -1), "leaky ReLU": (0.2, 0.2), "both in turn": (-1, 0.2)}
_TARGETS = ("n = 2, m = 1: ‖x‖²", "n = 1, m = 2: half a circle")


def _targets() -> tuple[Tensor, Tensor]:
    """Inputs and outputs (target, 2, points), standardised. What a target lacks is zero."""
    square = torch.cartesian_prod(*[torch.linspace(-1, 1, _SIDE)] * 2).T
    line = torch.linspace(-1, 1, _SIDE**2)
    inputs = torch.stack([square, torch.stack([line, 0 * line])])
    bowl, angle = square.square().sum(0), line * torch.pi / 2
    outputs = torch.stack([torch.stack([bowl, 0 * bowl]), torch.stack([angle.cos(), angle.sin()])])
    outputs = outputs - outputs.mean(-1, keepdim=True)
    return inputs, outputs / outputs.square().sum(1, keepdim=True).mean(-1, keepdim=True).sqrt()


def trained_errors(steps: int) -> pd.DataFrame:
    """Each network's squared error as a share of its target's variance. Narrow ones are masked wide ones."""
    table = pd.DataFrame(
        product(range(2), _ACTIVATIONS, _WIDTHS, range(_SEEDS)),
        columns=["target", "activation", "width", "seed"],
    )
    inputs, outputs = (each[table["target"].tolist()] for each in _targets())
    most, random = max(_WIDTHS), torch.Generator().manual_seed(0)
    mask = (torch.arange(most) < torch.tensor(table["width"])[:, None])[..., None]
    leaks = torch.tensor([_ACTIVATIONS[name] for name in table["activation"]]).T[..., None, None]
    sizes = [2, *[most] * _DEPTH, 2]
    shapes = [(len(table), rows, columns) for columns, rows in pairwise(sizes)]
    weights = [torch.eye(*shape[1:]) + 0.4 * torch.randn(shape, generator=random) for shape in shapes]
    biases = [0.4 * torch.randn((*shape[:2], 1), generator=random) for shape in shapes]
    optimiser = torch.optim.Adam([each.requires_grad_() for each in (*weights, *biases)], 0.02, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)

    def errors() -> Tensor:
        h = inputs
        for layer in range(_DEPTH):
            z = torch.baddbmm(biases[layer] * mask, weights[layer] * mask, h)
            h = z * (1 + leaks[layer % 2]) / 2 + z.abs() * ((1 - leaks[layer % 2]) / 2)
        return (torch.baddbmm(biases[-1], weights[-1], h) - outputs).square().sum(1).mean(-1)

    for _ in range(steps):
        optimiser.zero_grad()
        errors().sum().backward()
        optimiser.step()
        schedule.step()
    return table.assign(error=errors().detach().numpy())


def line_floor() -> float:
    """The outputs of width 1 lie on a line, and none comes nearer to the half circle than its main axis."""
    curve = _targets()[1][1]
    return float(torch.linalg.eigvalsh(curve @ curve.T / curve.shape[1])[0])


def _exhibit(materials: Materials) -> Exhibit:
    table, figure = trained_errors(int(_STEPS * materials.effort)), style.new_figure(10, 4.3)
    for ax, (target, rows) in zip(figure.subplots(1, 2, sharey=True), table.groupby("target"), strict=True):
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
    ax.axhline(floor := line_floor(), color="black", linestyle="--", linewidth=0.8, label="floor of width 1")
    ax.legend(frameon=False)
    best = table.pivot_table("error", "target", "width", "min")
    below, at = (np.asarray(best[width]) for width in (_LEAST - 1, _LEAST))
    source = "Slides, Cai's theorems"
    claims = [
        claim(
            "Below the width max(n, m), depth does not help",
            source,
            f"at best {below[0]:.2f} and {below[1]:.2f} of the variance is left, "
            f"and the floor of the latter is {floor:.2f}",
            below[1] >= floor * (1 - 1e-4) and below[0] > floor,
        ),
        claim(
            "At that width, abs and leaky ReLU approximate",
            source,
            f"the best of {_SEEDS * len(_ACTIVATIONS)} networks leave {at[0]:.1e} and {at[1]:.1e}",
            (at < below / 10).all(),
        ),
    ]
    caption = (
        f"Every one of {_SEEDS} seeds, with {_DEPTH} hidden layers. "
        "The theorems speak of the best network, and training often misses it."
    )
    return Exhibit(caption, figure, claims)


EXPERIMENT = Experiment("width", "The minimum width", _exhibit)
