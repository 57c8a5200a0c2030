"""`tm.sweep`."""

import os
import pickletools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, overload

from tunnelmap.config.compose import Config, composed
from tunnelmap.edits import edited
from tunnelmap.errors import InputError
from tunnelmap.store.study import Study
from tunnelmap.sweeps.run import sweep_of
from tunnelmap.user_code import GIVEN, as_import_path, forget, pickled

_DEFAULTS = {"executor": None, "wandb.mode": "disabled"}
_OF_CODE = ("model.block", "model._target_", "model.activation", "train.loss", "data._target_", "measures")


@overload
def sweep(*overrides: str, dry_run: Literal[True], **settings: Any) -> None: ...
@overload
def sweep(*overrides: str, **settings: Any) -> Study: ...
def sweep(*overrides: str, **settings: Any) -> Study | None:
    """Train and judge a grid of networks, as `tunnelmap sweep` does, and return the study.

    It runs on this machine's cores without Ray and logs nothing to W&B, unless the settings say otherwise.
    The same call again resumes the study, so an interruption loses only the trials that were running.

    Args:
        *overrides: Arguments of the command, such as "+grid=alpha" or "model.delta=1/sqrt(depth)".
        **settings: The same settings as nested mappings, which go after the overrides. A list, range or
            array is an axis, `data="xor"` chooses a config group, and a class or function may stand for its
            import path, also one that is defined in a notebook.

    Returns:
        The whole study in the folder `out`, with any networks of earlier sweeps. A dry run returns None.

    Raises:
        InputError: A setting is unknown or cannot be used, or a file of yours has changed since it was
            imported. Nothing has been trained or written.
        RuntimeError: Some trials kept failing, or a file could not be written. The rest is stored.

    Example:
        >>> small = {"model": {"depth": [1, 2]}, "train": {"epochs": 4, "track_every": 2}}
        >>> study = tm.sweep(seeds=4, out="runs/mine", **small)
        2 cells ...
    """
    forget()
    config = composed(overrides, settings, defaults=_DEFAULTS)
    if file := edited(_code_in(config)):
        raise InputError(
            f"{file} has changed since it was imported; start Python again, or use importlib.reload"
        )
    if config.values["executor"] is None:
        config.values["executor"] = "ray" if config.values["cluster.address"] else "local"
    with _environment_kept():
        result = sweep_of(config)
    return result.study if result else None


def _code_in(config: Config) -> Iterator[str]:
    """The import paths of the user's code. A notebook's has none, but its pickle names what it uses."""
    for given in (config.values[name] for name in _OF_CODE):
        for path in map(as_import_path, given if isinstance(given, list) else [given]):
            yield path
            if path in GIVEN:
                yield from (x for _, x, _ in pickletools.genops(pickled(GIVEN[path])) if isinstance(x, str))


@contextmanager
def _environment_kept() -> Iterator[None]:
    """What steers W&B and the workers must not reach the caller's own. Ray's stay, as Ray stays imported."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in [name for name in os.environ if name not in before and not name.startswith("RAY_")]:
            del os.environ[name]
        os.environ.update(
            {
                name: value
                for name, value in before.items()
                if name not in os.environ or not name.startswith("RAY_")
            }
        )
