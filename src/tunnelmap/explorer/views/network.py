"""One network, with everything that is proved of it."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import tunnelmap as tm
from tunnelmap.analysis.figures import style
from tunnelmap.analysis.figures.network.map import Window, whole_window
from tunnelmap.analysis.figures.network.panel import shows_a_plane
from tunnelmap.analysis.figures.network.plots import checked_window, drawable_points
from tunnelmap.analysis.figures.network.rings import curves_of
from tunnelmap.analysis.figures.study import labels
from tunnelmap.arguments import number, whole
from tunnelmap.errors import InputError, shown
from tunnelmap.explorer import zoom
from tunnelmap.explorer.address import AT, Address
from tunnelmap.explorer.pictures import FRAME, inline, prediction
from tunnelmap.explorer.snapshot import values_in
from tunnelmap.explorer.sources import Source
from tunnelmap.explorer.views.view import View
from tunnelmap.networks.layers import layers_of
from tunnelmap.proofs.certificates.certificate import Certificate
from tunnelmap.proofs.goals import goal_named
from tunnelmap.proofs.outcome import CriticalPoints
from tunnelmap.proofs.shape import Shape
from tunnelmap.rounding import lower, upper

# The columns on the conditions, which the certificates show in full.
_CONDITIONS = ("theorem_", "corners", "waists", "initial_")
_BOUNDS: dict[str, Callable[[Any], str]] = {
    "barrier_low": partial(lower, digits=6),
    "barrier_high": partial(upper, digits=6),
}


class OneNetwork(View):
    name, frame = "network", FRAME

    def __init__(self, address: Address, source: Source) -> None:
        super().__init__(address, source)
        cell = self.now.cell_at(address, AT)
        every, self.seed = self.now.networks_in(cell), whole("seed", address.query.get("seed", 0), 0, 2**53)
        self._row = every[every["seed"] == self.seed]
        if self._row.empty:
            raise InputError(f"this cell has no network with the seed {self.seed}, or not yet")
        self.title = ", ".join(filter(None, [self.now.described(cell), f"seed {self.seed}"]))
        self.gallery = address.to("/cell", self.now.name_of(cell.index[0], AT))
        (self.network,), _, notes = source.networks(self._row)
        self.result, self.stored = tm.verdict(self.network), values_in(self._row, self.now.results)
        self.notes += notes
        self.goal = goal_named(self.network.goal)
        if (listed := self.stored["outcome"]) != self.result.outcome:
            self.notes.append(
                self.goal.words(f"It is listed as {listed}, but is {self.result.outcome} here.")
            )
        self.summary, self.architecture = (
            style.summary(self.result, self.network),
            self.network.computation.caption,
        )
        self.scope = style.scope(self.result, self.network)
        self.is_tracked = bool(self.stored.get("track_every"))

    @cached_property
    def points(self) -> CriticalPoints:
        return drawable_points(self.network)

    @cached_property
    def _place(self) -> tuple[int | None, Window | None]:
        """The stop along the escape path if that is being followed, and the window."""
        query, path = self.address.query, self.result.evidence.path
        if "window" in query:
            ends = query["window"].split(",")
            if len(ends) != 4:
                raise InputError(f"window must be left,right,bottom,top, got {shown(query['window'])}")
            numbers = [number("each end of window", end, -1e99, 1e99) for end in ends]
            return None, checked_window([numbers[:2], numbers[2:]], self.network)
        if "along" not in query or path is None or self.network.dim != 2:
            return None, None
        stop = None if query["along"] == "narrowest" else whole("along", query["along"], 0, zoom.STOPS - 1)
        return zoom.along(self.network, path, stop)

    @property
    def window(self) -> Window | None:
        return self._place[1] or (whole_window(self.network) if shows_a_plane(self.network) else None)

    def picture(self) -> str:
        if self.goal.has_patches:
            return str(self.part())
        return inline(prediction(self.network, self.result, self.points, self._place[1]))

    def moves(self) -> dict[str, Address]:
        if not (window := self.window):
            return {}
        home, moves = self.address.but(window=None, along=None), {}
        for name, move in zoom.MOVES.items():
            with suppress(InputError):
                moves[name] = home.but(
                    window=zoom.as_text(checked_window(zoom.moved(window, *move), self.network))
                )
        moves["Whole domain"] = home
        if self.result.evidence.path is not None and self.network.dim == 2:
            moves["Narrowest point"] = home.but(along="narrowest")
            if (stop := self._place[0]) is not None:
                moves["Toward the anchor"] = home.but(along=max(stop - 1, 0))
                moves["Toward the boundary"] = home.but(along=min(stop + 1, zoom.STOPS - 1))
        return moves

    @cached_property
    def shape(self) -> Shape | str:
        """Or why there is none."""
        try:
            return tm.shape(self.network)
        except InputError as error:
            return str(error)

    def certificates(self) -> dict[str, Certificate]:
        found = tm.certificates(self.network) if self.network.computation.is_finite else {}
        found = self.goal.telling(self.network, found)
        return {re.sub(r"(?<=\d)_(?=\d)", ".", name).replace("_", " "): x for name, x in found.items()}

    def margin(self, certificate: Certificate) -> str:
        return "" if certificate.margin is None else lower(certificate.margin)

    def results(self) -> dict[str, str]:
        kept = {x: y for x, y in self.stored.items() if not pd.isna(y) and not x.startswith(_CONDITIONS)}
        kept["outcome"] = self.goal.words(kept["outcome"])
        heads = {name: self.goal.words(labels.short(name)) for name in _BOUNDS}
        return {
            heads.get(x, labels.short(x)): _BOUNDS.get(x, labels.plain)(value) for x, value in kept.items()
        }

    @cached_property
    def layers(self) -> dict[int, str]:
        """The names of those that can be drawn."""
        with suppress(InputError):
            layers = layers_of(self.network)
            if (
                self.network.dim == 2
                and min(layers.widths, default=0) > 1
                and self.network.computation.is_finite
            ):
                return {
                    x: layers.name(x) for x in range(int(not self.network.input_layer), len(layers.widths))
                }
        return {}

    @property
    def layer(self) -> int:
        return int(self.address.chosen("layer", list(map(str, self.layers))))

    def part(self, **query: Any) -> Address:
        """Of one of its further pictures."""
        return self.gallery._replace(path="/network").but({"as": "png"}, seed=self.seed, **query)

    def table(self) -> pd.DataFrame:
        evidence, columns = self.result.evidence, [f"x{axis + 1}" for axis in range(self.network.dim)]
        parts = [("anchor", self.network.anchors), ("escape path", evidence.path)]
        if self.goal.has_patches:
            parts = [(f"{x.side} patch {x.number}", x.points) for x in curves_of(self.network, 0.0, evidence)]
            parts += [("wrong point", None if evidence.point is None else evidence.point[None])]
        parts += [(f"loop {number}", loop) for number, loop in enumerate(evidence.loops, 1)]
        parts += [(point.kind, np.array([point.position])) for point in self.points]
        return pd.concat(
            pd.DataFrame(
                {"part": name} | dict(zip(columns, x.T, strict=True)) | {"logit": self.network.logit(x)}
            )
            for name, x in parts
            if x is not None
        )

    def figure(self) -> Figure:
        part = self.address.chosen("part", ("prediction", "layer", "history"))
        if part == "layer" and self.layers:
            figure = tm.plot_layers(
                self.network, [self.layer], ax=Figure((4.6, 4.9), layout="constrained").subplots()
            )
            style.legend_below(figure, 3)
            return figure
        return (
            tm.plot(self.source.history(self._row))
            if part == "history"
            else tm.plot(self.network, window=self._place[1])
        )

    def lines(self) -> list[str]:
        getting = self.source.getting(self._row, values_in(self._row, self.now.axes), str(self.seed))
        window = f", window={self._place[1]!r}" * bool(self._place[1])
        return [
            f"net = {getting}",
            "result = tm.verdict(net)",
            f"figure = tm.plot(net{window})",
            *["certificates = tm.certificates(net)"] * self.network.computation.is_finite,
            *["points = tm.critical_points(net)"] * bool(self.points or self.points.complete),
            *["shape = tm.shape(net)"] * (not isinstance(self.shape, str)),
            *(f"tm.plot_layers(net, [{self.layer}])" for _ in list(self.layers)[:1]),
            *[f"tm.plot({getting.replace('study.network', 'study.history', 1)})"] * self.is_tracked,
        ]
