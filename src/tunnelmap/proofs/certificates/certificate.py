"""What a sufficient condition for having no critical point says of a network, or of a stack of them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunnelmap.arrays import Floats
from tunnelmap.graph.activations.built_in import Activation

CERTIFIED, NOT_CERTIFIED, NOT_APPLICABLE = "certified", "not_certified", "not_applicable"
CONDITIONS = ("theorem_3_10", "theorem_3_10_general", "theorem_4_17", "theorem_4_17_general", "corners")
# For networks of any other form than the paper's.
WAISTS = "waists"
# For a neural ODE. It is the method of a verdict that rests on it, and has no column.
THEOREM_3_9 = "theorem_3_9"


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """A condition's `status`: "certified", "not_certified", or "not_applicable" for the `reason` given.

    The `margin` is positive exactly when it is certified, and `block`, counted from 1, has the least.
    """

    status: str
    margin: float | None = None
    block: int | None = None
    reason: str = ""


class Blocks(NamedTuple):
    """The blocks of networks of one shape. Arrays lead with (networks, depth); ε and δ with (networks, 1).

    `w_tilde` is the identity for outer blocks. `least` and `greatest` bound each unit's slope on the domain.
    """

    activation: Activation
    eps: Floats
    delta: Floats
    w: Floats
    w_tilde: Floats
    least: Floats
    greatest: Floats

    @property
    def slope_never_zero(self) -> NDArray[np.bool_]:
        """For each block. A slope can be nowhere zero though its lower bound is."""
        return (
            np.asarray(((self.least > 0) | (self.greatest < 0)).all(axis=-1))
            | self.activation.slope_never_zero
        )
