"""The address of a view, which holds all that is needed to restore it."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple
from urllib.parse import urlencode

from tunnelmap.arguments import choice
from tunnelmap.errors import InputError, shown

# The prefixes of the settings of a cell, of the cell that it is compared with, and of newly trained networks.
AT, VERSUS, TRY = "at.", "vs.", "try."
STUDY = "study"


class Address(NamedTuple):
    path: str
    query: dict[str, str]

    def __str__(self) -> str:
        """Relative, so that a proxy may serve the explorer under any prefix."""
        return self.action + f"?{urlencode(self.query, safe=',')}" * bool(self.query)

    @property
    def action(self) -> str:
        return f".{self.path}"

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

    def only(self, names: Collection[str]) -> dict[str, str]:
        return {name: x for name, x in self.query.items() if name in names}

    def check_names(self, known: Collection[str]) -> None:
        """A name that ends in a full stop is a prefix. What follows it is checked where it is used."""
        for name in self.query:
            if name not in known and not name.startswith(tuple(x for x in known if x.endswith("."))):
                choices = ", ".join(f"{x}NAME" if x.endswith(".") else x for x in known)
                raise InputError(f"the address has the name {shown(name)}, and this page takes {choices}")

    def chosen(self, name: str, options: Collection[str]) -> str:
        """The first option is the default."""
        return choice(name, self.query[name], list(options)) if name in self.query else next(iter(options))


class Control(NamedTuple):
    """A menu. `options` has the text for each value."""

    name: str
    label: str
    options: dict[str, str]
    value: str
