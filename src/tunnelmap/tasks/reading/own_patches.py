"""The patches that a user's function returns beside its points."""

from collections import Counter
from typing import Any

import numpy as np

from tunnelmap import schema
from tunnelmap.arguments import canonical
from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError, shown
from tunnelmap.networks.patches import Patches
from tunnelmap.tasks.reading.labelled import identity

# They are part of the key of each cell.
_LONGEST_TEXT = 2**16
_SAMPLES = 64


def with_patches(
    path: str, sides: tuple[Any, ...], points: Floats, labels: Any, given: schema.Data
) -> tuple[str, object, list[list[float]]]:
    """The JSON text of the patches, the label of the inner class, and an anchor."""
    from tunnelmap.networks.formats.patch_functions import traced_patches

    if given.anchors is not None:
        raise InputError(f"data.anchors plays no part, since {path} brings patches")
    try:
        patches = traced_patches(*sides)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if patches.dim != points.shape[1] or not patches.inner:
        raise InputError(f"{path} must bring an inner patch, with points of dimension {points.shape[1]}")
    if len(text := patches.to_json()) > _LONGEST_TEXT:
        raise InputError(f"the patches of {path} are too large to store with each cell; use tm.separation")
    on_inner = Patches(patches.inner, ()).sample(_SAMPLES)
    nearest = [np.linalg.norm((points - each) / points.std(axis=0), axis=1).argmin() for each in on_inner]
    ((label, _),) = Counter(map(str, labels[nearest].tolist())).most_common(1)
    if given.inner is not None and identity(str(given.inner)) != identity(label):
        raise InputError(
            f"data.inner is {shown(given.inner)}, but the inner patches of {path} lie in {shown(label)}"
        )
    return text, label, [[canonical(x) for x in on_inner[0].tolist()]]


def check_patches(path: str, text: str, sides: tuple[Any, ...]) -> None:
    """A seed's patches must be those of seed 0, which the verdicts are about."""
    from tunnelmap.networks.formats.patch_functions import listed_patches, values_of

    own, stored = listed_patches(*sides) if sides else [], Patches.from_json(text) if text else ()
    is_same = list(map(len, own)) == list(map(len, stored))
    for patch, traced in zip(
        (x for each in own for x in each), (x for each in stored for x in each), strict=False
    ):
        parameters = traced.domain.probes(_SAMPLES)
        is_same = is_same and np.array_equal(patch.ranges, traced.ranges)
        expected = traced.points(parameters)
        is_same = is_same and np.allclose(
            values_of(patch, parameters), expected, 0, 1e-4 * abs(expected).max()
        )
    if not is_same:
        raise InputError(f"{path} must bring the same patches for every seed")
