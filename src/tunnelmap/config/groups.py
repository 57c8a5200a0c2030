"""Where the presets and the other config groups are."""

from pathlib import Path

from tunnelmap.tasks.sets import data_sets

_PACKAGED = Path(__file__).parents[1] / "conf"
# The wheel carries conf/ inside the package; a checkout has it at the top.
CONF = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[3] / "conf"


def groups_in(folder: Path | None) -> dict[str, list[str]]:
    """The options of each config group, with those in the user's own folder."""
    groups = {"data": set(data_sets())}
    for path in (path for each in (CONF, folder) if each for path in each.glob("*/*.yaml")):
        groups.setdefault(path.parent.name, set()).add(path.stem)
    return {group: sorted(options) for group, options in sorted(groups.items())}
