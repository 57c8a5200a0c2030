"""The settings as people read them. `python -m tunnelmap.config.manual` prints the table of the docs."""

import json
import textwrap
from pathlib import Path

from tunnelmap.config.groups import groups_in
from tunnelmap.graph.activations.built_in import BUILT_IN
from tunnelmap.models.blocks import BLOCK_NAMES
from tunnelmap.schema import SETTINGS, Setting


def help_text(folder: Path | None) -> str:
    lines = ["config groups (choose with data=xor, or +grid=alpha):"]
    lines += [f"  {group}: {', '.join(options)}" for group, options in groups_in(folder).items()]
    lines += ["", "settings, with their defaults:"]
    for name, each in SETTINGS.items():
        lines.append(f"  {name}={_default(each.default)}")
        lines += textwrap.wrap(
            _described(each).replace("`", ""), 100, initial_indent=" " * 6, subsequent_indent=" " * 6
        )
    return "\n".join(lines)


def table() -> str:
    rows = [
        f"| `{name}` | `{_default(each.default)}` | {_described(each)} |" for name, each in SETTINGS.items()
    ]
    return "\n".join(["| Setting | Default | Meaning |", "|---|---|---|", *rows])


def _described(setting: Setting) -> str:
    lists = {"blocks": BLOCK_NAMES, "activations": BUILT_IN}
    return setting.description.format_map(
        {key: ", ".join(f"`{x}`" for x in names) for key, names in lists.items()}
    )


def _default(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else json.dumps(value).strip('"')


if __name__ == "__main__":
    print(table())
