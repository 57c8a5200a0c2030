"""A network's losses, barrier and outcome over the epochs of its training."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from tunnelmap.analysis.figures import style
from tunnelmap.networks.place import DEFAULT_GOAL
from tunnelmap.proofs.goals import goal_named
from tunnelmap.proofs.outcome import SAMPLED


def draw_history(losses: Axes | None, verdicts: Axes, history: pd.DataFrame) -> None:
    epochs, words = (
        history["epoch"],
        goal_named(getattr(history["network"].iloc[0], "goal", DEFAULT_GOAL)).words,
    )
    if losses:
        for name, line in (("train", "-"), ("test", "--")):
            losses.plot(epochs, history[f"{name}_loss"], line, color="black", linewidth=1.2, label=name)
        style.tidy(losses, ylabel="loss", yscale="log" if (history["train_loss"] > 0).any() else "linear")
        losses.legend(frameon=False, fontsize=8)
    has_barrier = history["barrier_low"].notna().any()
    low, high = (history[name].replace([-np.inf, np.inf], np.nan) for name in ("barrier_low", "barrier_high"))
    # Where there is no barrier, the outcome is marked on the zero line.
    heights = ((low + high) / 2).fillna(low).fillna(0) if has_barrier else history["outcome"]
    if has_barrier:
        verdicts.axhline(0, color="black", linewidth=0.8)
        verdicts.vlines(epochs, low, high, color=style.GREY, linewidth=1)
    for (outcome, colour), marker in zip(style.OUTCOME_COLOURS.items(), "os^Dv", strict=True):
        chosen = history["outcome"] == outcome
        if chosen.any():
            label = words(outcome.value) + " (sampled)" * bool((history["method"][chosen] == SAMPLED).any())
            verdicts.scatter(
                epochs[chosen], heights[chosen], color=colour, marker=marker, s=16, zorder=3, label=label
            )
    style.tidy(
        verdicts, xlabel="epoch", ylabel=words("barrier, with its bounds") if has_barrier else "outcome"
    )
    verdicts.legend(frameon=False, fontsize=8)
