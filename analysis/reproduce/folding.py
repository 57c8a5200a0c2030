"""When networks lose their certificate, fold and close: the tables and the figure of the study `time`."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import tunnelmap as tm
from analysis.reproduce.results import Tables, networks, shares
from tunnelmap.analysis.figures import style
from tunnelmap.analysis.figures.study import labels
from tunnelmap.store.tables import Z

_CELL = ["batch_norm", "training", "alpha"]
_TRAININGS = {("adam", 0): "Adam", ("sgd", 0): "SGD", ("sgd", 0.9): "SGD with momentum"}
_EVENTS = {"uncertified_epoch": "no certificate", "fold_epoch": "a block folds", "closed_epoch": "closed"}
# Where the figure puts an event that does not happen within the 300 epochs.
_NEVER = 900


def _named(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(
        training=[_TRAININGS[x] for x in zip(rows["optimizer"], rows["momentum"], strict=True)]
    )


def tables() -> Tables:
    time = _named(networks("time").merge(networks("time", "signs")))
    values = {"closed": time["outcome"] == "closed", "stays certified": time["uncertified_epoch"].isna()}
    values |= {"folds": time["fold_epoch"].notna(), "folds at the start": time["fold_epoch"] == 0}
    values |= {name: time[name] for name in ("changed_in_the_end", "changed_ever")}
    yield "time", shares(time, values, [*_CELL, "lr"])
    yield "time-medians", _medians(time)
    yield "time-pooled", _pooled(time)
    yield "time-start", _by_start(time)
    histories = networks("time", "histories")
    kinds = histories.assign(has_fold=histories["folds"] > 0).groupby(["outcome", "has_fold"], as_index=False)
    yield "time-verdicts", pd.DataFrame(kinds.size())


def _medians(time: pd.DataFrame) -> pd.DataFrame:
    """With the 95% interval of order statistics. A network to which it never happens counts as infinite."""
    rows = []
    for cell, part in time.groupby(_CELL):
        reach = Z * np.sqrt(len(part)) / 2
        places = [len(part) // 2, int(len(part) / 2 - reach) - 1, int(np.ceil(len(part) / 2 + reach))]
        rows += [(*cell, name, *np.sort(part[name].fillna(np.inf))[places]) for name in _EVENTS]
    return pd.DataFrame(rows, columns=[*_CELL, "event", "median", "median_low", "median_high"])


def _pooled(time: pd.DataFrame) -> pd.DataFrame:
    has_folded, has_closed = time["fold_epoch"].notna(), time["closed_epoch"].notna()
    lost_later, folded_later = time["uncertified_epoch"] > 0, time["fold_epoch"] > 0
    flags = {
        "folds when it loses its certificate": (time["fold_epoch"] == time["uncertified_epoch"], lost_later),
        "closes, if it folds": (has_closed, has_folded),
        "stays closed": (time["outcome"] == "closed", has_closed),
        "block 1 folds first": (time["fold_block"] == 1, folded_later),
    }
    return shares(time, {name: x.astype(float).where(among) for name, (x, among) in flags.items()})


def _by_start(time: pd.DataFrame) -> pd.DataFrame:
    """The closing rate of each cell's half that starts with the lower corner margin, less the other's."""
    is_far = time.groupby(_CELL)["initial_corners_margin"].rank(method="first", pct=True) <= 0.5
    is_closed = (time["outcome"] == "closed").astype(float)
    # Taking off the cell's own rate changes no mean, and keeps it out of the interval.
    excess = is_closed - is_closed.groupby([time[x] for x in _CELL]).transform("mean")
    return tm.rates(time, 2 * excess.where(is_far, -excess), ["batch_norm"])


def figure() -> Figure:
    time = _named(networks("time"))
    medians, drawn = _medians(time).replace(np.inf, _NEVER), style.new_figure(2 * style.COLUMN + 0.6, 4.3)
    axes = drawn.subplots(2, 3, sharex=True, sharey=True).ravel()
    for ax, ((norm, training), part) in zip(axes, medians.groupby(["batch_norm", "training"]), strict=True):
        looks = zip(_EVENTS.items(), (style.GREY, style.VERMILION, style.BLUE), "so^", strict=True)
        for shift, ((name, label), colour, marker) in enumerate(looks, -1):
            own = part[part["event"] == name]
            x = own["alpha"] * 1.17**shift
            ax.vlines(x, own["median_low"], own["median_high"], colour, alpha=0.55)
            ax.plot(x, own["median"], marker, color=colour, ms=4, label=label)
        ax.axhspan(500, 1500, color="#EEEEEE", zorder=0)
        ax.set_yscale("symlog", linthresh=10, linscale=0.4)
        title = f"{training}\nbatch norm {labels.plain(norm)}"
        style.tidy(ax, xscale="log", xlabel=labels.title("alpha"), ylabel="first epoch", ylim=(-3, 1500))
        ax.set_title(title, fontsize="medium")
        ax.set_xticks([0.01, 0.1, 1, 10], ["0.01", "0.1", "1", "10"])
        ax.set_yticks([0, 10, 30, 100, 300, _NEVER], ["0", "10", "30", "100", "300", "never"])
        ax.label_outer()
    style.legend_below(drawn, 3, fontsize=8)
    return style.captioned(
        drawn,
        "The median of the first epoch at which a network has no certificate, has a block that is proved to "
        f"fold, and is closed, with 95% intervals. Each cell has {time['seed'].nunique()} networks, which "
        "are judged every ten epochs, and its own tuned learning rate. Never means not within 300 epochs, "
        "and those networks count in the median.",
    )
