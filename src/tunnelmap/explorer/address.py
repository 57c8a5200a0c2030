"""The address of a view, which holds all that is needed to restore it."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple
from urllib.parse import urlencode

from tunnelmap.arguments import choice

# The prefixes of the settings of a cell, of the cell that it is compared with, and of newly trained networks.
AT, VERSUS, TRY = "at.", "vs.", "try."
STUDY = "study"


class Address(NamedTuple):
    path: str
    query: dict[str, str]

    def __str__(self) -> str:
        return f"{self.path}?{urlencode(self.query, safe=',')}" if self.query else self.path

    def but(self, changes: Mapping[str, Any] | None = None, /, **more: Any) -> "Address":
        """A value of None removes its name."""
        query = {**self.query, **(changes or {}), **more}
        return Address(self.path, {name: str(value) for name, value in query.items() if value is not None})

    def to(self, path: str, query: Mapping[str, Any] | None = None, /, **more: Any) -> "Address":
        """Another view of the same networks."""
        source = {name: x for name, x in self.query.items() if name == STUDY or name.startswith(TRY)}
        return Address(path, source).but(query, **more)

    def under(self, prefix: str) -> dict[str, str]:
        return {name.removeprefix(prefix): x for name, x in self.query.items() if name.startswith(prefix)}

    def chosen(self, name: str, options: Collection[str]) -> str:
        """The first option is the default."""
        return choice(name, self.query[name], list(options)) if name in self.query else next(iter(options))


class Control(NamedTuple):
    """A menu. `options` has the text for each value."""

    name: str
    label: str
    options: dict[str, str]
    value: str
