"""The `model` settings, and how ε, δ and α determine each other."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from tunnelmap import schema
from tunnelmap.arguments import canonical
from tunnelmap.errors import InputError
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.tracing.heads import Head
from tunnelmap.models.layout import Layout, layout_of
from tunnelmap.networks.blocks import PAPER_BLOCKS
from tunnelmap.schema import MAX_FACTOR
from tunnelmap.user_code import is_import_path

# What `block` is for a user's own block, and for a whole model of theirs.
OWN_BLOCK, WHOLE = "own", "whole"
# A user's block gets those of these that its constructor names.
OFFERED = ("eps", "delta", "depth", "index", "batch_norm", "activation")
SOLVER_STEPS = 4
# The reason of a blueprint whose networks are proved all the same, each on a trace of its own.
TRACED_ONE_BY_ONE = "it computes from its weights with an operation that has no rule"


class Blueprint(NamedTuple):
    """What a study keeps of a model, so that it needs no code to judge the networks' `size` weights.

    For the paper's blocks the graph is that of the user's activation. It is None for the `reason` given.
    """

    size: int
    graph: Graph | None
    reason: str
    head: Head


@dataclass(frozen=True)
class ModelSettings:
    """The defaults are left out of stored keys, so they must never change.

    An outer block has `inner_width` 0, and a ResNet `solver_steps` 0.
    `init_weights` is the JSON text of the weights given by hand. For more than two `classes`, the model has
    a score for each.

    A user's class is imported from `path`, but identified by the digest `graph` and the JSON text of its
    `args`. Any model but the paper's with a built-in activation has a `blueprint`. Where a study has the
    class under the digest that an earlier release gave it, `known_by` is the one that this release gives.
    """

    eps: float = 1.0
    delta: float = 1.0
    depth: int = schema.Model.depth
    width: int = 2
    batch_norm: bool = schema.Model.batch_norm
    init_scale: float = schema.Model.init_scale
    init_scope: str = schema.Model.init_scope
    block: str = schema.Model.block
    activation: str = schema.Model.activation
    inner_width: int = 0
    input_layer: bool = schema.Model.input_layer
    init_weights: str = ""
    kind: str = schema.Model.kind
    solver_steps: int = 0
    args: str = ""
    graph: str = ""
    scale_input: float = schema.Model.scale_input
    scale_blocks: float = schema.Model.scale_blocks
    scale_output: float = schema.Model.scale_output
    classes: int = 2
    path: str = field(default="", compare=False)
    known_by: str = field(default="", compare=False)
    blueprint: Blueprint | None = field(default=None, compare=False, repr=False)

    @property
    def has_scores(self) -> bool:
        return self.classes > 2

    def traced_part(self, dim: int) -> str:
        """The name of what its blueprint describes: the model, or only its activation. Empty for neither."""
        if self.layout(dim):
            return self.activation if is_import_path(self.activation) else ""
        return self.name

    @property
    def name(self) -> str:
        return self.path or self.block

    @property
    def shape(self) -> Self:
        """What networks that train together must share. A user's block has ε and δ in its graph."""
        model = replace(self, init_scale=1.0, init_scope="blocks", init_weights="")
        return model if self.block == OWN_BLOCK else replace(model, eps=1.0, delta=1.0)

    def size(self, dim: int) -> int:
        """The number of stored weights."""
        described = self.blueprint or self.layout(dim)
        assert described is not None
        return described.size

    @property
    def evaluations(self) -> int:
        """Of a block in training's forward pass. A Runge–Kutta step takes four."""
        return self.depth * (4 * self.solver_steps or 1)

    def layout(self, dim: int) -> Layout | None:
        """The paper's view of the stored vector. A model without it is stored in the order of its tensors."""
        if self.block not in PAPER_BLOCKS or self.has_scores:
            return None
        return layout_of(dim, self.width, self.inner_width, self.depth, self.batch_norm, self.input_layer)

    @property
    def alpha(self) -> float:
        """δ/ε as its shortest decimal that gives this pair back: 7, though ε is 1/7 rounded."""
        if self.eps == 0:
            return math.inf
        for digits in range(1, 12):
            alpha = float(f"{self.delta / self.eps:.{digits}g}")
            if canonical(alpha * self.eps) == self.delta or (
                alpha and canonical(self.delta / alpha) == self.eps
            ):
                return alpha
        return canonical(self.delta / self.eps)


def without_training(digest: str) -> str:
    """The part of a class's digest that says what it computes and how it starts."""
    return digest.partition("-")[0]


def channel_weights(eps: float | None, delta: float | None, alpha: float | None) -> tuple[float, float]:
    """(ε, δ) from any two of ε, δ and α = δ/ε. With α alone the larger is 1; without α an unset one is."""
    if alpha is None:
        pair = (1.0 if eps is None else eps, 1.0 if delta is None else delta)
    else:
        pair = _with_ratio(eps, delta, alpha)
    if pair == (0, 0):
        raise InputError("model.eps and model.delta cannot both be 0")
    return canonical(pair[0]), canonical(pair[1])


def _with_ratio(eps: float | None, delta: float | None, alpha: float) -> tuple[float, float]:
    if eps is not None and delta is not None:
        raise InputError(
            "give at most two of model.eps, model.delta and model.alpha; model.alpha=null unsets it"
        )
    if eps is not None and (eps, alpha) != (0, math.inf):
        pair = (eps, alpha * eps)
    elif delta is not None and (delta, alpha) != (0, 0):
        pair = (delta / alpha if alpha else math.inf, delta)
    else:
        pair = (1.0, alpha) if alpha <= 1 else (1 / alpha, 1.0)
    if max(pair) > MAX_FACTOR:
        raise InputError(
            f"model.alpha={alpha:g} needs model.eps={pair[0]:g} and model.delta={pair[1]:g}, "
            f"but each must be at most {MAX_FACTOR:g}"
        )
    return pair
