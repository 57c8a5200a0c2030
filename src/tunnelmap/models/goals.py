"""What a network needs to know of its goal. Each goal is one file in `proofs/goals`, with its proof."""

from typing import Any, Protocol

from tunnelmap.plugins import plugins

DEFAULT_GOAL = "enclosure"


class Facts(Protocol):
    dim: int | None
    is_regression: bool


def goals() -> dict[str, Facts]:
    found: dict[str, Any] = plugins("tunnelmap.proofs.goals", "GOAL")
    return found
