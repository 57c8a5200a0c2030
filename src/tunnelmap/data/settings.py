"""The `data` settings."""

from dataclasses import dataclass
from typing import Any, Self

from tunnelmap.checks import choice, whole

MAX_TRAIN_SIZE = 100_000


@dataclass(frozen=True)
class DataSettings:
    """The defaults are left out of stored keys, so they must never change."""

    name: str = "circle"
    train_size: int = 1400

    @classmethod
    def checked(cls, given: dict[str, Any]) -> Self:
        return cls(
            name=choice("data.name", given["name"], ("circle",)),
            train_size=whole("data.train_size", given["train_size"], 2, MAX_TRAIN_SIZE),
        )

    @property
    def dim(self) -> int:
        return 2

    @property
    def test_size(self) -> int:
        return 600

    @property
    def box(self) -> float:
        """The half-width of the domain, where `verdict.box` does not set another."""
        return 2.5
