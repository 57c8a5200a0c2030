"""Where a network is judged, and for what: its domain, its anchors and its goal."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tunnelmap.arguments import array_in, choice, number, numbers_in
from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError, shown
from tunnelmap.schema import HALF_WIDTHS

DEFAULT_HALF_WIDTH = 2.5
DEFAULT_GOAL, SEPARATION = "enclosure", "separation"
MAX_ANCHORS = 256
# A half-width, or the pair (low, high) for each axis.
Box: TypeAlias = float | ArrayLike
# The fields of a `Network` that do not say what it computes.
PLACE = ("goal", "box", "anchors", "centre", "scale", "data", "patches")
# The goals that a network may have, each with the input dimension that it needs, if any. These are the ones
# that the exchange format names, and any other goal enters itself when it is loaded.
GOAL_DIMENSIONS: dict[str, int | None] = {DEFAULT_GOAL: None, "minimum": 1, "saddle": 2, SEPARATION: None}


class TrainingData(NamedTuple):
    """Training data go with a network so that plots can show them.

    Attributes:
        points: The inputs, of shape (N, dim), in the network's coordinates.
        targets: The N targets. Of several classes, the one that is asked about has 0 and the others 1.
        axis_names: The names of the coordinates, which label plots.
        class_names: The names of the classes, which label plots.
    """

    points: Floats
    targets: Floats
    axis_names: tuple[str, ...] = ()
    class_names: tuple[str, ...] = ()

    @classmethod
    def of_a_class(
        cls, points: Floats, labels: Floats, inner: int, axis_names: tuple[str, ...] = (), name: str = ""
    ) -> "TrainingData":
        """From the labels of several classes, of which this one is asked about."""
        name = name or str(inner)
        return cls(points, (labels != inner).astype(float), axis_names, (name, f"other than {name}"))


def checked_half_width(name: str, value: object) -> float:
    return number(name, value, *HALF_WIDTHS.values())


def sides_of(name: str, box: object) -> Floats | None:
    """The ends (dim, 2) of a rectangle's sides, or None if the box is given as a half-width."""
    if box is None or (not isinstance(box, list | tuple) and not getattr(box, "ndim", 0)):
        return None
    sides = numbers_in(box)
    if (
        sides is None
        or sides.shape[1:] != (2,)
        or not (np.isfinite(sides).all() and (np.diff(sides) > 0).all())
    ):
        raise InputError(
            f"{name} must be a half-width, or a rising pair (low, high) for each axis, got {shown(box)}"
        )
    return sides


def moved(own_anchors: Floats, box: object, anchors: object) -> dict[str, Any]:
    """The fields that give a network with these anchors a user's `box` and `anchors`, if they are not None.

    An anchor at the origin moves to the centre of a rectangle that does not hold it.
    """
    fields = {"box": box, "anchors": anchors}
    if (sides := sides_of("box", box)) is not None:
        low, high = sides.T
        if len(sides) != own_anchors.shape[1]:
            raise InputError(
                f"box must have {own_anchors.shape[1]} sides, one for each input, got {len(sides)}"
            )
        fields |= {"box": 1.0, "centre": (low + high) / 2, "scale": (high - low) / 2}
        if anchors is None and not own_anchors.any() and not ((low < 0) & (high > 0)).all():
            fields["anchors"] = [fields["centre"]]
    return {name: value for name, value in fields.items() if value is not None}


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
