"""How a network is looked at: through which window or slice, from which side, and at which stop."""

from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib.patheffects import withStroke

from tunnelmap.analysis.figures.network.slices import (
    Slice,
    Window,
    checked_window,
    shows_a_plane,
    shows_space,
)
from tunnelmap.arguments import number, whole
from tunnelmap.errors import InputError, shown
from tunnelmap.explorer import zoom
from tunnelmap.explorer.address import Address
from tunnelmap.networks.network import Network
from tunnelmap.proofs.outcome import Verdict

NAMES = ("window", "through", "turn", "along")
# In degrees: the elevation and the azimuth from which space is seen at first, and what each button adds.
_FRONT = (30.0, -60.0)
_TURNS = {"Turn left": (0, 30), "Turn right": (0, -30), "Tilt up": (-20, 0), "Tilt down": (20, 0)}
# The number of a stop is left out where it is nearer to another than this share of the window.
_APART = 0.05


class Sight(NamedTuple):
    """The `note` says where the address could not be followed."""

    window: Window | None = None
    through: list[float | None] | None = None
    turn: tuple[float, float] = _FRONT
    stop: int | None = None
    note: str = ""

    @classmethod
    def at(cls, address: Address, network: Network, result: Verdict) -> Self:
        query, sight, path = address.query, cls(), result.evidence.path
        if "along" in query:
            if path is None or network.dim != 2:
                raise InputError("along is for an escape path in the plane, and this network has none")
            stop = (
                None if query["along"] == "narrowest" else whole("along", query["along"], 0, zoom.STOPS - 1)
            )
            stop, window = zoom.along(network, path, stop)
            sight = sight._replace(stop=stop, window=window)
        if "window" in query:
            left, right, bottom, top = _numbers(query, "window", "left,right,bottom,top")
            if left > right or bottom > top:
                raise InputError(f"each side of window must rise, got {shown(query['window'])}")
            sight = sight._replace(window=((left, right), (bottom, top)))
        if sight.window:
            window = checked_window(zoom.resolved(sight.window), network)
            note = "Float64 has too few numbers for a narrower window than this." * (window != sight.window)
            sight = sight._replace(window=window, note=note)
        if "through" in query:
            texts = [text.strip().removeprefix("*") for text in query["through"].split(",")]
            through = [number("each number of through", x, -1e99, 1e99) if x else None for x in texts]
            Slice.of(network, through)
            sight = sight._replace(through=through)
        if "turn" in query:
            if not sight.is_in_space(network):
                raise InputError("turn is for a picture in three dimensions, and this one is flat")
            elevation, azimuth = _numbers(query, "turn", "elevation,azimuth")
            sight = sight._replace(turn=(elevation, azimuth))
        return sight

    def is_in_space(self, network: Network) -> bool:
        return shows_space(network) and not (self.window or self.through)

    def shown_window(self, network: Network) -> Window | None:
        """None if the picture is of no plane."""
        if not shows_a_plane(network) or self.is_in_space(network):
            return None
        return self.window or Slice.of(network, self.through).whole

    def slice_as_text(self, network: Network) -> str:
        plane = Slice.of(network, self.through)
        return ",".join("*" if axis in plane.axes else repr(x) for axis, x in enumerate(plane.point.tolist()))

    def moves(self, address: Address, network: Network, result: Verdict) -> dict[str, Address]:
        """By the text of its button, the address of each other sight."""
        if self.is_in_space(network):
            turns = {name: np.add(self.turn, by) for name, by in _TURNS.items()}
            return {name: address.but(turn="{:g},{:g}".format(*x)) for name, x in turns.items()}
        if not (window := self.shown_window(network)):
            return {}
        here, moves = address.but(along=self.stop), {}
        for name, move in zoom.MOVES.items():
            with suppress(InputError):
                moves[name] = here.but(
                    window=zoom.as_text(checked_window(zoom.moved(window, *move), network))
                )
        moves["Whole domain"] = home = address.but(window=None, along=None)
        if shows_space(network):
            moves["Three dimensions"] = home.but(through=None)
        if result.evidence.path is not None and network.dim == 2:
            moves["Narrowest point"] = home.but(along="narrowest")
            if self.stop is not None:
                moves["Toward the anchor"] = home.but(along=max(self.stop - 1, 0))
                moves["Toward the boundary"] = home.but(along=min(self.stop + 1, zoom.STOPS - 1))
        return moves

    def arguments(self) -> dict[str, Any]:
        """Those of `tm.plot`."""
        return {name: x for name, x in (("window", self.window), ("through", self.through)) if x}

    def finish(self, ax: Any, result: Verdict) -> None:
        """Turns the picture, or numbers the stops in it."""
        if ax.name == "3d":
            ax.view_init(*self.turn)
        if self.stop is None or self.window is None or result.evidence.path is None:
            return
        points, (low, high), numbered = (
            zoom.stops(result.evidence.path),
            np.transpose(self.window),
            list[int](),
        )
        shares = (points - low) / (high - low)
        for stop in (self.stop, *range(zoom.STOPS)):
            is_inside = (abs(shares[stop] - 0.5) <= 0.5).all()
            if is_inside and all(np.hypot(*(shares[stop] - shares[x])) > _APART for x in numbered):
                numbered.append(stop)
                halo = [withStroke(linewidth=2.5, foreground="white")]
                ax.annotate(
                    stop, points[stop], (7, 7), textcoords="offset points", path_effects=halo, zorder=9
                )
        ax.plot(*points[numbered].T, "o", color="black", ms=3, zorder=8)
        ax.plot(*points[self.stop], "o", color="black", mfc="none", ms=11, zorder=8, label="this stop")

    def finishing(self, network: Network, result: Verdict) -> list[str]:
        """Python that turns the picture, or marks the present stop."""
        if self.is_in_space(network):
            return [f"figure.axes[0].view_init{self.turn!r}"]
        if self.stop is None or result.evidence.path is None:
            return []
        x, y = zoom.stops(result.evidence.path)[self.stop].tolist()
        return [f"figure.axes[0].plot({x!r}, {y!r}, 'ko', mfc='none', ms=11)  # stop {self.stop}"]


def _numbers(query: dict[str, str], name: str, form: str) -> list[float]:
    texts = query[name].split(",")
    if len(texts) != len(form.split(",")):
        raise InputError(f"{name} must be {form}, got {shown(query[name])}")
    return [number(f"each number of {name}", text, -1e99, 1e99) for text in texts]
