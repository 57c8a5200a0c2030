"""Starting weights given by hand, as a mapping or a JSON file of one."""

import json
import math
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tunnelmap import schema
from tunnelmap.arguments import canonical, numbers_in
from tunnelmap.errors import InputError, InputWarning, first_line, shown
from tunnelmap.models.layout import Layout
from tunnelmap.networks.domain import Frame
from tunnelmap.networks.formats.exchange import fields_of

_NAME = "model.init_weights"
_MAX_BYTES = 2**24
_RENORMALISED = (
    f"batch norm normalises the network of {_NAME} anew, so training starts from another function; "
    "model.batch_norm=false or train.start_from keeps it as it is"
)


class GivenWeights:
    """Some parts of the vector, or a whole network of the exchange format, as `Network.to_dict` gives it."""

    def __init__(self, given: object) -> None:
        parts = _read(given) if isinstance(given, str) else {} if given is None else given
        if not isinstance(parts, dict):
            raise InputError(
                f"{_NAME} must be a mapping such as {{w:[-5,5]}} or a JSON file, got {shown(given)}"
            )
        self._parts, self._network = parts, dict[str, Any]()
        if {"eps", "delta"} <= parts.keys():
            try:
                self._network = fields_of(parts, allow_import=True)
            except InputError as error:
                raise InputError(f"{_NAME}: {error}") from None

    def completing(self, model: schema.Model) -> schema.Model:
        """A whole network brings its ε and δ, unless the settings have a word on them."""
        if self._network and (model.eps, model.delta, model.alpha) == (None, None, None):
            channels = {f"model.{name}": self._network[name] for name in ("eps", "delta")}
            given = schema.validated(schema.Model, channels)
            return replace(model, eps=given.eps, delta=given.delta)
        return model

    def as_text(self, model: schema.Model, layout: Layout, frame: Frame) -> str:
        """JSON that is the same however the parts were spelt; empty where none is given."""
        shapes = {
            name: shape
            for name, shape in layout.shapes._asdict().items()
            if math.prod(shape) and name not in ("mean", "variance")
        }
        parts = self._parts
        if self._network:
            parts = {name: x for name, x in self._unfolded(model, layout, frame).items() if name in shapes}
        checked = {name: _checked(name, value, shapes) for name, value in parts.items()}
        return json.dumps(checked, sort_keys=True, separators=(",", ":")) if checked else ""

    def _unfolded(self, model: schema.Model, layout: Layout, frame: Frame) -> dict[str, Any]:
        """The network takes the data's own coordinates, and training takes them standardised."""
        network, (depth, units, width) = self._network, self._network["w"].shape
        pairs = {
            f"model.{x}": (network[x], getattr(model, x)) for x in ("block", "activation", "input_layer")
        }
        pairs |= {"model.depth": (depth, layout.depth), "model.width": (width, layout.width)}
        pairs |= {"model.inner_width": (units, layout.units), "dim": (network["w_in"].shape[1], layout.dim)}
        for name, (its, ours) in pairs.items():
            if its != ours:
                raise InputError(f"{_NAME} is a network with {name}={its}, but the sweep has {ours}")
        if model.init_scale != 1:
            raise InputError(f"model.init_scale has nothing to scale, as {_NAME} is a whole network")
        if layout.batch_norm:
            warnings.warn(_RENORMALISED, InputWarning, stacklevel=1)
        w_in = network["w_in"]
        return network | {
            "w_in": w_in * frame.spread / model.scale_input,
            "b_in": (network["b_in"] + (w_in * frame.mean).sum(axis=1)) / model.scale_input,
            "w": network["w"] / model.scale_blocks,
            "w_out": network["w_out"] / model.scale_output,
        }


def _checked(name: str, value: object, shapes: dict[str, tuple[int, ...]]) -> list[float]:
    if name not in shapes:
        raise InputError(f"{_NAME} has {shown(name)}, but this model's parts are {', '.join(shapes)}")
    array, size = numbers_in(value), math.prod(shapes[name])
    sides = tuple(side for side in shapes[name] if side > 1)
    if array is None or np.squeeze(array).shape not in (sides, (size,)) or not (abs(array) <= 1e30).all():
        wanted = " × ".join(map(str, sides or (1,)))
        raise InputError(f"{_NAME}.{name} must be {wanted} finite numbers, got {shown(value)}")
    return [canonical(x) for x in array.flat]


def _read(path: str) -> object:
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(_MAX_BYTES)
        if len(content) == _MAX_BYTES:
            raise ValueError(f"it must be under {_MAX_BYTES // 2**20} MiB")
        return json.loads(content)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"{_NAME}: cannot read {shown(path)} as JSON: {first_line(error)}") from None
