"""OmegaConf's `${...}`, on a configuration whose settings are under their full names."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from tunnelmap.errors import InputError
from tunnelmap.schema import GROUPS, SETTINGS

# A plain reference to another setting: the dots that make it relative, and the path.
REFERENCE = re.compile(r"(?<!\\)\$\{\s*(\.*)([\w.]+)\s*\}")


def flattened(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Under full names. Each argument of the user's code is a setting of its own, so it can be an axis."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        name = f"{prefix}{key}"
        has_arguments = name.endswith(".args") and name in SETTINGS
        if isinstance(value, Mapping) and (f"{name}." in GROUPS or has_arguments):
            flat |= flattened(value, f"{name}.")
        elif has_arguments and value:
            raise InputError(f"{name} takes names, as in {name}.size=8, got {value!r}")
        elif not has_arguments:
            flat[name] = value
    return flat


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    config: dict[str, Any] = {}
    for name, value in flat.items():
        *groups, last = name.split(".")
        place = config
        for group in groups:
            place = place.setdefault(group, {})
        place[last] = value
    for group in (name.removesuffix(".args") for name in SETTINGS if name.endswith(".args")):
        config.setdefault(group, {}).setdefault("args", {})
    return config


def resolved_in(flat: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    with hydras_errors():
        config = OmegaConf.create(nested(flat))
        nodes = {name: OmegaConf.select(config, name, throw_on_missing=True) for name in names}
        return {
            name: OmegaConf.to_container(node, resolve=True) if OmegaConf.is_config(node) else node
            for name, node in nodes.items()
        }


@contextmanager
def hydras_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError, OSError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).split("\n\n")[0].split())
        raise InputError(f"cannot compose the settings: {cause[:300]}") from None
