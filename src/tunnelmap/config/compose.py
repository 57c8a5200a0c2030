"""Turns a command line into one plain dictionary, through Hydra."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, cast

from hydra import compose, initialize_config_dir
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Transformer
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from tunnelmap.checks import InputError, shown, suggestion

MAX_AXIS = 10_000
_GROUPS = ("grid", "data", "model")
# Paths and labels, which are taken as they were typed unless they are a list or a mapping.
_TEXT_SETTINGS = (
    "data.path",
    "data.label",
    "data.inner",
    "data.anchors",
    "model.init_weights",
    "cluster.address",
)

_PACKAGED = Path(__file__).parents[1] / "conf"
# The wheel carries conf/ inside the package; a checkout has it at the top.
CONF = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[3] / "conf"


def composed(arguments: Sequence[str]) -> dict[str, Any]:
    """The resolved configuration, holding exactly the settings of `conf/config.yaml`."""
    with initialize_config_dir(str(CONF), version_base="1.3"):
        known = _known()
        overrides, out, grid = [], None, "sweep"
        texts: dict[str, str | None] = {}
        for argument in _rejoined(arguments):
            key, _, value = argument.lstrip("+").partition("=")
            if key == "out" and "${" not in value and not value.startswith(("'", '"')):
                # A path is text: Hydra's grammar would refuse most punctuation, and read 010 as a number.
                out = value
                continue
            is_structured = value.startswith(("[", "{")) and key != "cluster.address"
            if (
                key in _TEXT_SETTINGS
                and "${" not in value
                and not (is_structured or value.startswith(("'", '"')))
            ):
                texts[key] = None if value == "null" else value
                continue
            overrides.append(_override(argument, known))
            grid = value if key == "grid" else grid
        _check_groups(overrides)
        config = _compose(overrides)
    if "grid" in config:
        raise InputError(
            f"the preset {grid} must start with '# @package _global_', without a byte-order mark"
        )
    found = set(leaves(config))
    if found - known:
        raise _unknown(min(found - known), known)
    if known - found:
        key = min(known - found)
        raise InputError(f"the setting {key} is missing; unset a value with {key}=null")
    for key, text in texts.items():
        group, _, name = key.partition(".")
        config[group][name] = text
    if out not in (None, "null"):
        config["out"] = out
    elif out == "null" or config["out"] is None:
        # The parts of a sweep may run at once, and a folder takes one sweep at a time.
        part = re.findall(r"[0-9]+", str(config["shard"] or ""))
        config["out"] = f"runs/{grid}{'-' * bool(part)}{'of'.join(part)}"
    return config


def typed(arguments: Sequence[str]) -> set[str]:
    """The settings that a command line gives a value."""
    return {argument.lstrip("+").partition("=")[0] for argument in arguments}


@cache
def _known() -> frozenset[str]:
    return frozenset(leaves(_compose([])))


def leaves(config: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in config.items():
        if isinstance(value, dict) and not prefix:
            yield from leaves(value, f"{key}.")
        else:
            yield f"{prefix}{key}"


def _compose(overrides: list[str]) -> dict[str, Any]:
    try:
        return cast(
            dict[str, Any],
            OmegaConf.to_container(compose("config", overrides), resolve=True, throw_on_missing=True),
        )
    except (HydraException, OmegaConfBaseException, YAMLError, OSError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).split("\n\n")[0].split())
        raise InputError(f"cannot compose the settings: {cause[:300]}") from None


def _rejoined(arguments: Sequence[str]) -> list[str]:
    """Undo the shell's splitting of an unquoted `[0.1, 1]`."""
    joined: list[str] = []
    for argument in arguments:
        unclosed = joined and re.fullmatch(r"[^=]+=(\[[^\]]*|\w+\([^)]*|.*,)", joined[-1])
        if unclosed and "=" not in argument:
            joined[-1] += f" {argument}"
        else:
            joined.append(argument)
    return joined


def _override(argument: str, known: Collection[str]) -> str:
    """The argument for Hydra, with its multirun forms (`a,b` and `range(…)`) rewritten as lists."""
    try:
        override = OverridesParser.create().parse_override(argument)
    except (HydraException, RecursionError):
        raise InputError(
            f"cannot read {shown(argument)}; write key=value, and an axis as 'key=[1,2]'"
        ) from None
    key = override.key_or_group
    if key.startswith("hydra."):
        return argument
    # A class's arguments are not in the configuration until they are given.
    adding = "++" * bool(re.fullmatch(r"model\.args(\.[^\W\d]\w*)?", key))
    if not adding and key not in {*known, *_GROUPS}:
        raise _unknown(key, {*known, *_GROUPS})
    if override.is_delete():
        return f"{adding}{key}=null"
    if key == "data.name" and not override.is_sweep_override() and override.value() in _options("data"):
        # One data set comes with its own defaults.
        key = "data"
    if key in _GROUPS:
        if not isinstance(override.value(), str):
            raise InputError(f"{key} takes one name, got {shown(argument.partition('=')[2])}")
        return f"{'+' * (key == 'grid')}{key}={override.get_value_element_as_str()}"
    if not override.is_sweep_override():
        return adding + argument.lstrip("+")
    if not (override.is_choice_sweep() or override.is_range_sweep()) or "shuffle(" in argument:
        raise InputError(f"{key} needs a list of values, got {shown(argument.partition('=')[2])}")
    try:
        values = list(islice(override.sweep_iterator(Transformer.str), MAX_AXIS + 1))
    except (HydraException, ValueError, ArithmeticError):
        raise InputError(f"cannot list the values of {shown(argument)}") from None
    if len(values) > MAX_AXIS:
        raise InputError(f"{key} must have at most {MAX_AXIS:,} values")
    return f"{adding}{key}=[{','.join(map(str, values))}]"


def _check_groups(overrides: list[str]) -> None:
    if any(override.startswith("hydra.searchpath") for override in overrides):
        return
    for override in overrides:
        group, _, name = override.lstrip("+").partition("=")
        if group in _GROUPS:
            options = _options(group)
            if name not in options:
                raise InputError(
                    f"{group} must be {' or '.join(options)}, got {shown(name)}{suggestion(name, options)}"
                )


def _options(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def _unknown(key: str, known: Collection[str]) -> InputError:
    return InputError(f"unknown setting {shown(key)}{suggestion(key, sorted(known))}")
