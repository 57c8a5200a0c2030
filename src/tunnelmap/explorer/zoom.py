"""Windows on the plane: closer, farther, beside, and along an escape path."""

import numpy as np

from tunnelmap.analysis.figures.network.slices import Slice, Window, least_sides
from tunnelmap.arrays import Floats
from tunnelmap.networks.network import Network

# The shift along both axes, in windows, and the factor on the size.
MOVES = {
    "Zoom in": (0, 0, 1 / 3),
    "Zoom out": (0, 0, 3),
    "Left": (-0.4, 0, 1),
    "Right": (0.4, 0, 1),
    "Down": (0, -0.4, 1),
    "Up": (0, 0.4, 1),
}
STOPS = 41
_RADII = 2.0 ** -np.arange(0, 33)
_ANGLES = np.linspace(0, np.pi, 6, endpoint=False)
# A window is this many times as wide as the tunnel.
_ROOM = 12


def as_text(window: Window) -> str:
    return ",".join(repr(float(end)) for side in window for end in side)


def moved(window: Window, across: float, up: float, factor: float) -> Window:
    centre, size = np.mean(window, axis=1), np.ptp(window, axis=1)
    return _around(centre + size * (across, up), size * factor / 2)


def _around(centre: Floats, half: Floats) -> Window:
    (left, bottom), (right, top) = (centre - half).tolist(), (centre + half).tolist()
    return (left, right), (bottom, top)


def resolved(window: Window) -> Window:
    """The window, or a wider one around its centre if float64 has too few numbers within it."""
    least, sides = least_sides(window), np.ptp(window, axis=1)
    return window if (sides > least).all() else _around(np.mean(window, axis=1), np.maximum(sides / 2, least))


def stops(path: Floats) -> Floats:
    """They are spread over the path's corners, which a proof puts closer together where it is narrower."""
    places = np.linspace(0, len(path) - 1, STOPS)
    return np.column_stack([np.interp(places, range(len(path)), each) for each in path.T])


def along(network: Network, path: Floats, stop: int | None) -> tuple[int, Window]:
    """One of the path's stops, by default the narrowest, and a window that fits the tunnel's width there."""
    centres = stops(path)
    widths = _widths(network, centres if stop is None else centres[[stop]])
    stop = int(widths.argmin()) if stop is None else stop
    half = _ROOM * widths.min()
    return stop, Slice.of(network).whole if half >= 1 else _around(centres[stop], half * network.domain.half)


def _widths(network: Network, centres: Floats) -> Floats:
    """For each centre, the least share of the domain within which it has walls on opposite sides."""
    steps = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]) * network.domain.half
    offsets = np.multiply.outer([-1, 1], np.multiply.outer(_RADII, steps))
    is_wall = network.logit(centres[:, None, None, None] + offsets) >= 0
    to_walls = np.where(is_wall, _RADII[:, None], 1.0).min(axis=2)
    return np.asarray(to_walls.max(axis=1).min(axis=1))
