"""How settings and their values read in figures, and where they go along an axis."""

import re
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from tunnelmap.analysis.figures import style
from tunnelmap.analysis.stats.estimates import SHARES
from tunnelmap.proofs.goals.goal import Words
from tunnelmap.store.keys import EPOCH, UNSET
from tunnelmap.store.shards import FIRST_EPOCHS, SCHEMA
from tunnelmap.store.tables import RATES

_SHORT = {
    "alpha": "α",
    "eps": "ε",
    "delta": "δ",
    "lr": "learning rate",
    "expressivity": "closing rate",
    "inner": "inner class",
    "formulas": "formula",
    "track_every": "tracked every",
    "corners": "corner certificate",
    "corners_margin": "corner margin",
    "corners_block": "block of the least corner margin",
    "barrier_low": "barrier, lower bound",
    "barrier_high": "barrier, upper bound",
    "boxes": "boxes bounded",
    "folds": "blocks that fold",
    "uncertified_epoch": "first epoch without a certificate",
    "fold_epoch": "first epoch with a fold",
    "fold_block": "first block to fold",
    "closed_epoch": "first closed epoch",
}
_WORDS = {"alpha": "channel ratio α = δ/ε", "init_scale": "initial scale", "weight_bound": "weight bound B"}
_QUANTITIES = {
    "expressivity": "closing rate",
    "tunnel_rate": "tunnel rate",
    "accuracy": "mean test accuracy",
    "barrier": "median barrier",
    "certified": "certified share of all networks",
    "certified_share": "certified share of the tunnels",
    "folds": "mean number of blocks proved to fold",
    "uncertified_epoch": "mean epochs before the certificate is lost",
    "fold_epoch": "mean epochs before a fold",
    "closed_epoch": "mean epochs before it is closed",
    "mean": "mean",
    **{f"{name}_share": f"share of {name} networks" for name in ("unfitted", "diverged", "undecided")},
}


def in_file_name(name: str) -> str:
    """A measure's column may be any text. Two columns never get the same name, even where case is ignored."""
    if re.fullmatch(r"[a-z0-9_]{1,60}", name):
        return name
    return f"{re.sub(r'[^A-Za-z0-9]', '_', name)[:40]}-{zlib.crc32(name.encode(errors='replace')):08x}"


def short(name: str) -> str:
    return _SHORT.get(name) or re.sub(r"theorem_(\d)_(\d+)", r"Theorem \1.\2", name).replace("_", " ")


def words(name: str) -> str:
    return _WORDS.get(name) or short(name)


def title(name: str) -> str:
    return drawn(words(name))


def quantity(metric: str, words: Words) -> str:
    return (
        words(_QUANTITIES[metric])
        if metric in _QUANTITIES
        else f"mean {short(metric) if metric in SCHEMA.names else metric}"
    )


def is_share(metric: str) -> bool:
    return metric in (*RATES, *SHARES)


def plain(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "on" if value else "off"
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return UNSET
    return "∞" if value == np.inf else str(value) if isinstance(value, int | np.integer) else f"{value:g}"


def in_order(column: "pd.Series[Any]") -> list[Any]:
    """Its values. The NaN of an argument that some cells lack comes last."""
    return list(column.drop_duplicates().sort_values().to_numpy())


def in_python(value: Any) -> str:
    value = value.item() if isinstance(value, np.generic) else value
    return f'float("{value}")' if isinstance(value, float) and not np.isfinite(value) else repr(value)


def drawn(value: Any) -> str:
    return style.literal(plain(value))


def listed(names: Iterable[str], values: Iterable[Any]) -> str:
    return ", ".join(f"{short(name)} {plain(value)}" for name, value in zip(names, values, strict=True))


def settings(names: Iterable[str], values: Iterable[Any]) -> str:
    return style.literal(listed(names, values))


def described(frame: pd.DataFrame) -> str:
    """A caption's sentence on the main settings that all rows share. The usual ones go without saying."""
    usual: dict[str, object] = {"block": "outer", "activation": "tanh", "optimizer": "adam", "file": "none"}
    usual |= {"kind": "resnet", "init_scale": 1, "lr": 0.01}
    usual |= {"weight_decay": 0, "momentum": 0, "clip": np.inf, "schedule": "constant", "warmup": 0}
    usual |= {"start_from": "none", "gap": 0.1, "noise": 0, "weight_bound": np.inf}
    usual |= {"loss": "cross_entropy", "thickness": 0.2, "classes": 2, "inner": "none"}
    usual |= dict.fromkeys(("scale_input", "scale_blocks", "scale_output"), 1)
    usual |= {"init_scope": "blocks", "batch_size": 128, "input_layer": True}
    usual |= dict.fromkeys(("formulas", "args", "data_args", "init_weights"), UNSET)
    # α tells both weights where the larger is 1.
    weights = frame.filter(["eps", "delta"])
    unusual = [] if (weights.max(axis=1) == 1).all() else list(weights.columns)
    is_whole = "activation" in frame and (frame["activation"] == "none").all()
    names = [
        name
        for name in (
            "data",
            "alpha",
            *unusual,
            "width",
            "depth",
            "batch_norm",
            "epochs",
            EPOCH,
            "protocol",
            *usual,
        )
        if name in frame
        and frame[name].nunique() == 1
        and frame[name].iloc[0] != usual.get(name)
        # A whole model of the user's has none of the blocks' settings.
        and not (
            is_whole
            and name != "block"
            and (name in ("alpha", *unusual) or frame[name].iloc[0] in (0, "none"))
        )
    ]
    return f"All have {listed(names, (frame[name].iloc[0] for name in names))}." * bool(names)


def sample_size(cells: pd.DataFrame) -> str:
    least, most = cells["networks"].min(), cells["networks"].max()
    return f"{least:,} networks" if least == most else f"{least:,} to {most:,} networks"


def counted(table: pd.DataFrame, metric: str) -> str:
    """A caption's sentence on which networks a mean is of, where that is not plain."""
    counts, sentences = table.get(f"{metric}_networks", table["networks"]), []
    if (counts < table["networks"]).any():
        sentences.append(f"Each value is of the {sample_size(table.assign(networks=counts))} that have one.")
    if metric in FIRST_EPOCHS:
        sentences.append("A network to which it never happens counts with all of its epochs.")
    return " ".join(sentences)


def other_outcomes(cells: pd.DataFrame) -> str:
    unfitted, diverged, undecided = (cells[name].sum() for name in ("unfitted", "diverged", "undecided"))
    note = sampled(cells["sampled"].sum()).strip()
    return (
        f"Of all {cells['networks'].sum():,} {'verdicts' if EPOCH in cells else 'networks'}, "
        f"{unfitted:,} are unfitted, {diverged:,} diverged and "
        f"{undecided:,} are undecided.{f' {note}.' * bool(note)}"
    )


def sampled(count: int) -> str:
    return f"\n{count:,} verdicts are sampled, not proved" if count else ""


def place(ax: Axes, values: list[Any], name: str) -> dict[Any, float]:
    """Set up the x axis, and return where each value goes. On a log axis 0 and ∞ go beyond the ends."""
    positive = [value for value in values if not isinstance(value, str | np.bool_) and 0 < value < np.inf]
    if len(positive) < 2 or pd.isna(values[-1]):
        ax.set_xticks(range(len(values)), [drawn(value) for value in values])
        ax.set_xlim(-0.5, len(values) - 0.5)
        return {value: index for index, value in enumerate(values)}
    least, most = positive[0], positive[-1]
    if name == EPOCH or (most < 10 * least and name != "alpha" and values[-1] < np.inf):
        if all(isinstance(value, int | np.integer) for value in values):
            ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        return {value: value for value in values}
    gap = (most / least) ** 0.12
    positions = {value: float(np.clip(value, least / gap, most * gap)) for value in values}
    decades = np.arange(np.ceil(np.log10(least)), np.floor(np.log10(most)) + 1)
    inner = (
        10 ** decades[:: len(decades) // 8 + 1] if len(decades) > 2 else positive[:: len(positive) // 8 + 1]
    )
    ticks = {value: value for value in inner} | {
        value: positions[value] for value in (0, np.inf) if value in positions
    }
    ax.set_xscale("log")
    ax.set_xticks(list(ticks.values()), [drawn(value) for value in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    return positions
