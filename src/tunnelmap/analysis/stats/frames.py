"""What the analysis needs of a frame of networks, such as `Study.networks` or some of its rows."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from tunnelmap.arguments import of_type
from tunnelmap.errors import InputError, shown, suggestion
from tunnelmap.store.keys import setting_columns
from tunnelmap.store.tables import curve_axes, free_axes, grouped, varying


def require(networks: pd.DataFrame, *columns: str) -> None:
    if not isinstance(networks, pd.DataFrame) or not {"seed", "outcome"} <= set(networks):
        raise InputError("networks must be a frame with one row a network, such as study.networks")
    if networks.empty:
        raise InputError("the frame holds no networks")
    for name in columns:
        if of_type("a column", name, Hashable, "a name") not in networks:
            raise InputError(f"there is no column {shown(name)}{suggestion(str(name), networks.columns)}")


def axes_of(networks: pd.DataFrame) -> list[str]:
    """The settings that tell the frame's cells apart."""
    axes = varying(_cells(networks))
    if networks.duplicated([*axes, "seed"]).any():
        raise InputError("the frame holds a seed of some cell twice; it must have each network once")
    return axes


def free_axes_of(networks: pd.DataFrame) -> list[str]:
    """Those of its axes that do not merely follow others."""
    return free_axes(_cells(networks))


def curve_axes_of(networks: pd.DataFrame) -> list[str]:
    """α, if it varies while the others stay, and those others."""
    return curve_axes(_cells(networks))


def _cells(networks: pd.DataFrame) -> pd.DataFrame:
    require(networks)
    return grouped(networks, setting_columns(networks))[0]


def on_log_axis(networks: pd.DataFrame) -> pd.DataFrame:
    """Without α = 0 and α = ∞."""
    require(networks, "alpha")
    inside = networks["alpha"].between(0, np.inf, inclusive="neither")
    return networks if inside.all() else networks[inside]


def has_alpha_axis(networks: pd.DataFrame) -> bool:
    return len(networks) > 0 and on_log_axis(networks[["alpha", "seed", "outcome"]])["alpha"].nunique() > 1


def has_curves(networks: pd.DataFrame) -> bool:
    """Whether α varies on its own, and not only with another setting, as δ = 1/depth makes it."""
    return has_alpha_axis(networks) and "alpha" in curve_axes_of(networks)
