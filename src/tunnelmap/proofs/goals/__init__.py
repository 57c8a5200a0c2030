"""What counts as closed. Each goal is one file here, whose `GOAL` is known by the file's name."""

import functools

from tunnelmap.networks.place import GOAL_DIMENSIONS
from tunnelmap.plugins import plugins
from tunnelmap.proofs.goals.goal import Goal


def goal_named(name: str) -> Goal:
    return goals()[name]


@functools.cache
def goals() -> dict[str, Goal]:
    """Every goal by its name. From here on, networks may have any of them."""
    found: dict[str, Goal] = plugins(__name__, "GOAL")
    for name, goal in found.items():
        GOAL_DIMENSIONS.setdefault(name, goal.dim)
    return found
