"""What counts as closed. Each goal is one file here, whose `GOAL` is known by the file's name."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from tunnelmap.checks import InputError
from tunnelmap.graph.activations import BUILT_IN
from tunnelmap.models.network import Floats, Network
from tunnelmap.plugins import plugins
from tunnelmap.proofs.bounds.network import NetworkBounds
from tunnelmap.proofs.outcome import Verdict
from tunnelmap.proofs.theorems.certificate import Certificate


class Question(NamedTuple):
    """`is_inner` tells whether the logit at a point is below the level, and is None where that is unsure."""

    network: Network
    level: float
    tolerance: float
    is_inner: Callable[[Floats], bool | None]


class Goal(ABC):
    """`meaning` ends the sentence "A network is closed if". A goal may be for one input dimension `dim`.

    One that `is_regression` is trained on the squared error. Figures mark the anchors of a goal that
    `has_anchors`, and the disc of radius `reach` around the domain's centre, where that is finite.
    """

    meaning: str
    dim: int | None = None
    is_regression = False
    has_anchors = False
    needs_second_derivatives = False
    reach = float("inf")

    @abstractmethod
    def proved(self, question: Question, bounds: NetworkBounds, certificate: Certificate | None) -> Verdict:
        """From the network's graph. A certificate says that the network has no critical point."""

    @abstractmethod
    def sampled(self, question: Question) -> Verdict:
        """From values of the logit alone."""

    @abstractmethod
    def without_critical_points(self, question: Question) -> Verdict:
        """From a theorem that rules them out, and from `is_inner` alone."""

    def columns(self, verdict: Verdict) -> dict[str, float | None]:
        """What a study keeps of a verdict besides its outcome and barrier."""
        return {}


def goal_named(name: str) -> Goal:
    goal: Goal = plugins(__name__, "GOAL")[name]
    return goal


def check_smooth(activation: str, purpose: str) -> None:
    if activation in BUILT_IN and not BUILT_IN[activation].smooth:
        smooth = ", ".join(name for name, each in BUILT_IN.items() if each.smooth)
        raise InputError(f"{purpose} needs a smooth activation ({smooth}), got {activation}")
