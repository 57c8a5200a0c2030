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

_SYMBOLS = {"alpha": "α", "eps": "ε", "delta": "δ", "lr": "learning rate"}
_TITLES = {
    "alpha": "channel ratio α = δ/ε",
    "tunnel_rate": "tunnel rate: tunnel / (tunnel + closed)",
    "expressivity": "expressivity: closed / networks",
    "accuracy": "mean test accuracy",
    "barrier": "median barrier",
}


def in_file_name(name: str) -> str:
    """A measure's column may be any text. Two columns never get the same name, even where case is ignored."""
    if re.fullmatch(r"[a-z0-9_]{1,60}", name):
        return name
    return f"{re.sub(r'[^A-Za-z0-9]', '_', name)[:40]}-{zlib.crc32(name.encode(errors='replace')):08x}"


def title(name: str) -> str:
    return _TITLES.get(name) or drawn(short(name))


def short(name: str) -> str:
    return _SYMBOLS.get(name, name.replace("_", " "))


def plain(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "on" if value else "off"
    if isinstance(value, str):
        return value
    return "∞" if value == np.inf else str(value) if isinstance(value, int | np.integer) else f"{value:g}"


def drawn(value: Any) -> str:
    return style.literal(plain(value))


def settings(names: Iterable[str], values: Iterable[Any]) -> str:
    return ", ".join(
        f"{drawn(short(name))} {drawn(value)}" for name, value in zip(names, values, strict=True)
    )


def fixed_settings(frame: pd.DataFrame) -> str:
    """The main ones that all rows share. The paper's model goes without saying."""
    usual: dict[str, object] = {"block": "outer", "activation": "tanh", "optimizer": "adam", "file": "none"}
    usual |= {"kind": "resnet", "batch_norm": True, "init_scale": 1}
    usual |= {"weight_decay": 0, "momentum": 0, "clip": np.inf, "schedule": "constant", "warmup": 0}
    usual |= {"start_from": "none", "gap": 0.1, "noise": 0, "weight_bound": np.inf}
    usual |= dict.fromkeys(("scale_input", "scale_blocks", "scale_output"), 1)
    is_whole = "activation" in frame and (frame["activation"] == "none").all()
    names = [
        name
        for name in ("data", "width", "depth", "epochs", "protocol", *usual)
        if name in frame
        and frame[name].nunique() == 1
        and frame[name].iloc[0] != usual.get(name)
        # A whole model of the user's has none of the blocks' settings.
        and not (is_whole and name != "block" and frame[name].iloc[0] in (0, "none"))
    ]
    return settings(names, (frame[name].iloc[0] for name in names))


def sample_size(cells: pd.DataFrame) -> str:
    least, most = cells["networks"].min(), cells["networks"].max()
    return f"{least:,} networks" if least == most else f"{least:,} to {most:,} networks"


def other_outcomes(cells: pd.DataFrame) -> str:
    others = ", ".join(f"{cells[name].sum():,} {name}" for name in ("unfitted", "diverged", "undecided"))
    return f"of all {cells['networks'].sum():,}: {others}{sampled(cells['sampled'].sum())}"


def sampled(count: int) -> str:
    return f"\n{count:,} verdicts are sampled, not proved" if count else ""


def place(ax: Axes, values: list[Any], name: str) -> dict[Any, float]:
    """Set up the x axis, and return where each value goes. On a log axis 0 and ∞ go beyond the ends."""
    positive = [value for value in values if not isinstance(value, str | np.bool_) and 0 < value < np.inf]
    if len(positive) < 2:
        ax.set_xticks(range(len(values)), [drawn(value) for value in values])
        ax.set_xlim(-0.5, len(values) - 0.5)
        return {value: index for index, value in enumerate(values)}
    least, most = positive[0], positive[-1]
    if most < 10 * least and name != "alpha":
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
