"""Where a network is judged, and for what: its domain, its anchors and its goal."""

from typing import Any, NamedTuple

import numpy as np

from tunnelmap.arguments import array_in, choice, number
from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError, shown
from tunnelmap.schema import HALF_WIDTHS

DEFAULT_HALF_WIDTH = 2.5
DEFAULT_GOAL = "enclosure"
MAX_ANCHORS = 256
# The fields of a `Network` that do not say what it computes.
PLACE = ("goal", "box", "anchors", "centre", "scale", "data")
# The goals that a network may have, each with the input dimension that it needs, if any. These are the ones
# that the exchange format names, and any other goal enters itself when it is loaded.
GOAL_DIMENSIONS: dict[str, int | None] = {DEFAULT_GOAL: None, "minimum": 1, "saddle": 2}


class TrainingData(NamedTuple):
    """Training data go with a network so that plots can show them.

    Attributes:
        points: The inputs, of shape (N, dim), in the network's coordinates.
        targets: The N targets.
        axis_names: The names of the coordinates, which label plots.
        class_names: The names of the classes, which label plots.
    """

    points: Floats
    targets: Floats
    axis_names: tuple[str, ...] = ()
    class_names: tuple[str, ...] = ()


def checked_half_width(name: str, value: object) -> float:
    return number(name, value, *HALF_WIDTHS.values())


def checked_place(given: dict[str, Any], dim: int) -> dict[str, Any]:
    """The goal, the domain and the anchors, with the defaults for those that are not given."""
    goal = choice("goal", given.get("goal", DEFAULT_GOAL), list(GOAL_DIMENSIONS))
    needed = GOAL_DIMENSIONS[goal] or dim
    if dim != needed:
        raise InputError(f"the goal {goal} needs input dimension {needed}, got {dim}")
    centre, scale = _along_axes(given, "centre", 0.0, dim), _along_axes(given, "scale", 1.0, dim)
    if not ((scale >= 1e-100) & (scale <= 1e100) & (abs(centre) <= 1e12 * scale)).all():
        raise InputError("scale must lie within 1e-100 and 1e100, and centre within 1e12 times it")
    anchors = array_in(given, "anchors", ("count", dim)) if "anchors" in given else centre[None].copy()
    if not 1 <= len(anchors) <= MAX_ANCHORS or not np.isfinite(anchors).all():
        raise InputError(f"anchors must be 1 to {MAX_ANCHORS} finite points, got {shown(given['anchors'])}")
    box = checked_half_width("box", given.get("box", DEFAULT_HALF_WIDTH))
    return {"goal": goal, "centre": centre, "scale": scale, "box": box, "anchors": anchors}


def _along_axes(given: dict[str, Any], key: str, default: float, dim: int) -> Floats:
    value = given.get(key, default)
    return np.full(dim, value) if isinstance(value, float) else array_in(given, key, (dim,))
