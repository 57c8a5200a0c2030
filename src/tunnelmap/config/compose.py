"""Turns a command line, or the keywords of a call, into one plain dictionary, through Hydra."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf, open_dict

from tunnelmap.config.groups import CONF, groups_in
from tunnelmap.config.interpolation import flattened, hydras_errors, nested, resolved_in
from tunnelmap.config.overrides import Overrides
from tunnelmap.errors import InputError, shown
from tunnelmap.schema import OF_A_CELL, SETTINGS, is_argument, unknown
from tunnelmap.tasks.sets import data_sets

_DEFAULTS = flattened(nested({name: each.default for name, each in SETTINGS.items()}))
# An interpolation that names a setting of a cell, but not an item of its list, or any relative one.
_READS_A_CELL = re.compile(r"\$\{.*\b(model|train|data)\.[\w.]*[^\W\d]\w*(?![\w.\[])|[{:,]\s*\.+[^\W\d]")


class Config(NamedTuple):
    """The `values` are under their full names. What depends on the cell is still a formula or `${...}`.

    `typed` has the settings that were named, even if they were given their defaults.
    """

    values: dict[str, Any]
    typed: frozenset[str]

    def as_json(self) -> dict[str, Any]:
        """JSON has no infinity, and α may be one."""
        return dict(json.loads(json.dumps(nested(self.values)), parse_constant=lambda name: str(float(name))))

    def typed_values(self) -> dict[str, Any]:
        """As keywords that give this configuration again."""
        values = {name: self.values[name] for name in sorted(self.typed)}
        kind = {"model": self.values["model.kind"]} if "model.kind" not in values else {}
        return kind | {"data.name": self.values["data.name"]} | values

    def as_yaml(self, package: str | None) -> str:
        config = nested(self.values)
        if package not in (None, "_global_") and not isinstance(config.get(package), dict):
            raise InputError(f"--package must be a group of settings, such as model, got {shown(package)}")
        header = f"# @package {package}\n" if package else ""
        return header + OmegaConf.to_yaml(config.get(str(package), config))


def composed(
    arguments: Sequence[str],
    keywords: Mapping[str, Any] | None = None,
    *,
    defaults: Mapping[str, Any] | None = None,
    folder: Path | None = None,
    name: str | None = None,
) -> Config:
    """`folder` and `name` are Hydra's --config-dir and --config-name. `defaults` replace the schema's."""
    if folder and not folder.is_dir():
        raise InputError(f"--config-dir must be a folder, got {folder}")
    overrides = Overrides(groups_in(folder))
    overrides.add_arguments(arguments)
    overrides.add_keywords(keywords or {})
    overrides.check_choices()
    with _hydra(_DEFAULTS | dict(defaults or {}), folder, name):
        values, hydra = _compose(overrides, folder, name)
        if params := OmegaConf.to_container(hydra.sweeper, resolve=False).get("params"):  # type: ignore[union-attr]
            overrides = Overrides(overrides.groups)
            overrides.add_arguments([*(f"{key}={value}" for key, value in params.items()), *arguments])
            overrides.add_keywords(keywords or {})
            values, _ = _compose(overrides, folder, name)
        if values["data._target_"] is not None and values["data.name"] == _DEFAULTS["data.name"]:
            overrides.choices.setdefault("data", "generator")
            values, _ = _compose(overrides, folder, name)
        values |= resolved_in(values, names) if (names := _to_resolve_at_once(values)) else {}
    if values["out"] is None:
        # The parts of a sweep may run at once, and a folder takes one sweep at a time.
        part = re.findall(r"[0-9]+", str(values["shard"] or ""))
        values["out"] = f"runs/{overrides.choices.get('grid', 'sweep')}{'-' * bool(part)}{'of'.join(part)}"
    return Config(values, frozenset(overrides.typed))


@contextmanager
def _hydra(defaults: Mapping[str, Any], folder: Path | None, name: str | None) -> Iterator[None]:
    """A program that calls this may be a Hydra application itself, so its state is put back."""
    store, theirs = ConfigStore.instance(), (GlobalHydra.instance().hydra, HydraConfig.instance().cfg)
    stored = store.repo
    store.repo = {key: each for key, each in stored.items() if key.startswith(("hydra", "_dummy"))}
    store.store("schema", nested(defaults))
    for each in (each for each in data_sets() if not (CONF / "data" / f"{each}.yaml").exists()):
        store.store(each, {"name": each}, group="data")
    GlobalHydra.instance().clear()
    try:
        with initialize_config_dir(str(folder if folder and name else CONF), "sweep", version_base="1.3"):
            yield
    finally:
        store.repo, (GlobalHydra.instance().hydra, HydraConfig.instance().cfg) = stored, theirs


def _compose(overrides: Overrides, folder: Path | None, name: str | None) -> tuple[dict[str, Any], Any]:
    """The settings, and Hydra's own."""
    other = CONF if name else folder
    arguments = [
        *([f"hydra.searchpath=[{json.dumps(f'file://{other}', ensure_ascii=False)}]"] if folder else []),
        *(
            f"{'+' * (x not in ('data', 'model'))}{x}={json.dumps(y)[1:-1]}"
            for x, y in overrides.choices.items()
        ),
        *overrides.for_hydra,
    ]
    with hydras_errors():
        config = compose(name or "config", arguments, return_hydra_config=True)
        # For the resolver `hydra`.
        HydraConfig.instance().set_config(config)
        with open_dict(config):
            hydra = config.pop("hydra")
        HydraConfig.instance().cfg.hydra = hydra  # type: ignore[union-attr]
        found: Any = OmegaConf.to_container(config, throw_on_missing=True)
    if misplaced := overrides.choices.keys() & found.keys() - {"data", "model", "train"}:
        raise InputError(
            f"the preset {overrides.choices[min(misplaced)]} must start with '# @package _global_', "
            "without a byte-order mark"
        )
    if name and "name" not in found.get("data", ()):
        raise InputError(f"{name} must start with 'defaults: [config, _self_]', which brings in the settings")
    values = flattened(found) | overrides.values
    if strange := [key for key in values if key not in SETTINGS and not is_argument(key)]:
        raise unknown(min(strange))
    if missing := _DEFAULTS.keys() - values.keys():
        raise InputError(f"the setting {min(missing)} is missing; unset a value with {min(missing)}=null")
    return values, hydra


def _to_resolve_at_once(values: dict[str, Any]) -> list[str]:
    """The interpolations that are the same for every cell. One of them may give an axis."""
    texts = {name: text for name, value in values.items() if "${" in (text := str(value))}
    may_wait = [x for x in texts if x.startswith(OF_A_CELL) or SETTINGS[x].is_number]
    return [name for name, text in texts.items() if not (name in may_wait and _READS_A_CELL.search(text))]
