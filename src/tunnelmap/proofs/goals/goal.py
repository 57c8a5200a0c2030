"""What every goal provides."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from tunnelmap.arrays import Floats
from tunnelmap.errors import InputError
from tunnelmap.graph.activations.built_in import BUILT_IN
from tunnelmap.networks.network import Network
from tunnelmap.proofs.bounds.flow import LogitBounds
from tunnelmap.proofs.certificates.certificate import Certificate
from tunnelmap.proofs.certificates.conditions import Certificates
from tunnelmap.proofs.outcome import CriticalPoint, Verdict


class Question(NamedTuple):
    """`is_inner` tells whether the logit at a point is below the level, and is None where that is unsure."""

    network: Network
    level: float
    tolerance: float
    is_inner: Callable[[Floats], bool | None]


class Words(dict[str, str]):
    """Words of a goal's own, by the usual ones that they stand for."""

    def __call__(self, text: str) -> str:
        """Our own text in the goal's words. A user's text must not go through this."""
        usual = "|".join(sorted(map(re.escape, self), key=len, reverse=True))
        return re.sub(rf"\b(?:{usual})\b", lambda found: self[found[0]], text) if self else text


class Goal(ABC):
    """A question that is asked of a network, with its geometry, its words and its columns.

    Attributes:
        meaning: The end of the sentence "A network is closed if".
        words: What it says in place of the words that are used for closed regions and tunnels.
        dim: The one input dimension that it is for, if there is one.
        is_regression: Whether it is about a model's own output, which is fitted to values, and not a logit.
        has_anchors: Whether it is about the regions around the anchors, which figures then mark.
        has_patches: Whether it is about the network's `patches`, which figures then show instead of a plane.
        reach: The radius of the disc around the domain's centre that it is about, which figures mark too.
        columns: What a study keeps of a verdict besides its outcome and barrier. Each is a function that
            gives a number or None, under the name of its column.
    """

    meaning: str
    words = Words()
    dim: int | None = None
    is_regression = False
    has_anchors = False
    has_patches = False
    needs_second_derivatives = False
    reach = float("inf")
    columns: ClassVar[dict[str, Callable[[Verdict], float | None]]] = {}

    def telling(self, network: Network, certificates: Certificates) -> Certificates:
        """The certificates, with those marked as not applicable that do not rule out this goal."""
        return certificates

    def decisive(self, verdict: Verdict) -> CriticalPoint | None:
        """The critical point on which the verdict rests, if there is one."""
        return None

    @abstractmethod
    def proved(self, question: Question, bounds: LogitBounds, certificate: Certificate | None) -> Verdict:
        """From bounds on the logit. A certificate is one of the `telling` ones."""

    @abstractmethod
    def sampled(self, question: Question) -> Verdict:
        """From values of the logit alone."""

    def without_critical_points(self, question: Question) -> Verdict:
        """From a theorem that rules them out, and from `is_inner` alone. By default that is of no help."""
        return self.sampled(question)


def check_smooth(activation: str, purpose: str) -> None:
    if activation in BUILT_IN and not BUILT_IN[activation].smooth:
        smooth = ", ".join(name for name, each in BUILT_IN.items() if each.smooth)
        raise InputError(f"{purpose} needs a smooth activation ({smooth}), got {activation}")
