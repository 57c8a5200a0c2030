"""Starting weights given by hand, as a mapping or a JSON file of one."""

import json
import math
from pathlib import Path

import numpy as np

from tunnelmap.checks import InputError, canonical, first_line, numbers_in, shown
from tunnelmap.models.layout import Layout

_NAME = "model.init_weights"
_MAX_BYTES = 2**24


def checked_weights(given: object, layout: Layout) -> str:
    """The parts as JSON text that is the same however they were spelt; empty where none is given."""
    parts = _read(given) if isinstance(given, str) else {} if given is None else given
    if not isinstance(parts, dict):
        raise InputError(f"{_NAME} must be a mapping such as {{w:[-5,5]}} or a JSON file, got {shown(given)}")
    shapes = {
        name: shape
        for name, shape in layout.shapes._asdict().items()
        if math.prod(shape) and name not in ("mean", "variance")
    }
    checked = {}
    for name, value in parts.items():
        if name not in shapes:
            raise InputError(f"{_NAME} has {shown(name)}, but this model's parts are {', '.join(shapes)}")
        array, size = numbers_in(value), math.prod(shapes[name])
        sides = tuple(side for side in shapes[name] if side > 1)
        if array is None or np.squeeze(array).shape not in (sides, (size,)) or not (abs(array) <= 1e30).all():
            wanted = " × ".join(map(str, sides or (1,)))
            raise InputError(f"{_NAME}.{name} must be {wanted} finite numbers, got {shown(value)}")
        checked[name] = [canonical(x) for x in array.flat]
    return json.dumps(checked, sort_keys=True, separators=(",", ":")) if checked else ""


def _read(path: str) -> object:
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(_MAX_BYTES)
        if len(content) == _MAX_BYTES:
            raise ValueError(f"it must be under {_MAX_BYTES // 2**20} MiB")
        return json.loads(content)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"{_NAME}: cannot read {shown(path)} as JSON: {first_line(error)}") from None
