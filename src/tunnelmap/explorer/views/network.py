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
from tunnelmap.analysis.figures.network.plots import drawable_points, why_unsought
from tunnelmap.analysis.figures.network.rings import curves_of
from tunnelmap.analysis.figures.network.slices import shows_a_plane
from tunnelmap.analysis.figures.study import labels
from tunnelmap.arguments import whole
from tunnelmap.errors import InputError
from tunnelmap.explorer import zoom
from tunnelmap.explorer.address import AT, TRY, Address, Control
from tunnelmap.explorer.pictures import FRAME, along_path, inline, prediction
from tunnelmap.explorer.sight import NAMES, Sight
from tunnelmap.explorer.snapshot import values_in
from tunnelmap.explorer.sources import Source
from tunnelmap.explorer.views.gallery import LISTING
from tunnelmap.explorer.views.view import View
from tunnelmap.networks.layers import layers_of
from tunnelmap.proofs.certificates.certificate import CERTIFIED, THEOREM_3_9, Certificate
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
    name, names = "network", ("seed", "layer", "part", *NAMES, *LISTING, AT)
    frame, last_stop = FRAME, zoom.STOPS - 1

    def __init__(self, address: Address, source: Source) -> None:
        super().__init__(address, source)
        cell, left_out = self.now.cell_at(address, AT)
        every, self.seed = self.now.networks_in(cell), whole("seed", address.query.get("seed", 0), 0, 2**53)
        self._row = every[every["seed"] == self.seed]
        if self._row.empty:
            raise InputError(f"this cell has no network with the seed {self.seed}, or not yet")
        self.title = ", ".join(filter(None, [self.now.described(cell), f"seed {self.seed}"]))
        self.cells, self._named = cell, self.now.named(cell, AT)
        self.lasting = address.but(self._named, seed=self.seed)
        self.gallery = address.to(
            "/try" if address.under(TRY) else "/cell", self._named | address.only(LISTING)
        )
        (self.network,), _, notes = source.networks(self._row)
        self.result, self.stored = tm.verdict(self.network), values_in(self._row, self.now.results)
        self.sight = Sight.at(address, self.network, self.result)
        self.notes += [*left_out, *notes, *filter(None, [self.sight.note])]
        self.window, self.is_in_space = (
            self.sight.shown_window(self.network),
            self.sight.is_in_space(self.network),
        )
        self.has_slices = shows_a_plane(self.network) and self.network.dim > 2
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
        if "layer" in address.query and not self.layers:
            raise InputError("layer is for a network whose layers can be drawn, and this one's cannot")

    @property
    def subject(self) -> list[str]:
        return [f"seed-{self.seed}"]

    @cached_property
    def points(self) -> CriticalPoints:
        return drawable_points(self.network)

    def on_points(self) -> str:
        """What is known of the critical points beside those that are listed."""
        if self.points:
            return "It is proved that there are no others." if self.points.complete else "There may be more."
        if self.points.complete or any(x.status == CERTIFIED for x in self.certificates.values()):
            return "It is proved that there is none."
        if self.result.method == THEOREM_3_9:
            return "By Theorem 3.9 there is none."
        reason = why_unsought(self.network)
        return (
            f"They were not sought, as {reason}."
            if reason
            else "The search found none, and may have missed some."
        )

    def picture(self) -> str:
        if self.goal.has_patches:
            return str(self.part())
        return inline(prediction(self.network, self.result, self.points, self.sight))

    def path_picture(self) -> str:
        """Empty where the main picture shows the logit along the path, or there is no path."""
        has_one = self.has_slices and self.result.evidence.path is not None
        return inline(along_path(self.network, self.result)) if has_one else ""

    def moves(self) -> dict[str, Address]:
        return self.sight.moves(self.address, self.network, self.result)

    @cached_property
    def shape(self) -> Shape | str:
        """Or why there is none. It is empty where the goal is about no region of the plane."""
        try:
            return tm.shape(self.network) if self.goal.has_anchors and self.network.dim == 2 else ""
        except InputError as error:
            return str(error)

    @cached_property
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

    @property
    def layer_menu(self) -> Control:
        return Control(
            "layer", "the plane after", {str(x): y for x, y in self.layers.items()}, str(self.layer)
        )

    def part(self, **query: Any) -> Address:
        """Of one of its further pictures."""
        return self.address.to("/network", self._named | {"as": "png"}, seed=self.seed, **query)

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
        ).assign(seed=self.seed)

    def figure(self) -> Figure:
        part = self.address.chosen("part", ("prediction", "layer", "history"))
        if part == "layer" and self.layers:
            figure = tm.plot_layers(
                self.network, [self.layer], ax=Figure((4.6, 4.9), layout="constrained").subplots()
            )
            style.legend_below(figure, 3)
            return figure
        if part == "history":
            return tm.plot(self.source.history(self._row))
        figure = tm.plot(self.network, **self.sight.arguments())
        self.sight.finish(figure.axes[0], self.result)
        return figure

    def lines(self) -> list[str]:
        getting = partial(self.source.getting, self._row, values_in(self._row, self.now.axes), str(self.seed))
        arguments = "".join(f", {name}={x!r}" for name, x in self.sight.arguments().items())
        return [
            f"net = {getting()}",
            "result = tm.verdict(net)",
            "print(result)",
            *["certificates = tm.certificates(net)"] * self.network.computation.is_finite,
            *["points = tm.critical_points(net)"] * bool(self.points or self.points.complete),
            *["shape = tm.shape(net)"] * (not isinstance(self.shape, str)),
            *([f"layers = tm.plot_layers(net, [{self.layer}])"] if self.layers else []),
            *[f"training = tm.plot({getting(history=True)})"] * self.is_tracked,
            f"figure = tm.plot(net{arguments})",
            *self.sight.finishing(self.network, self.result),
        ]
