"""The `model` settings, and how ε, δ and α determine each other."""

import functools
import json
import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from tunnelmap import schema
from tunnelmap.checks import InputError, as_json, canonical, shown, suggestion
from tunnelmap.graph.activations import BUILT_IN
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.imported import as_import_path, imported, is_import_path
from tunnelmap.graph.tracing.heads import Head
from tunnelmap.models.domain import Frame
from tunnelmap.models.given_weights import GivenWeights
from tunnelmap.models.layout import BLOCKS, MAX_UNITS, Layout
from tunnelmap.schema import MAX_DEPTH, MAX_FACTOR

# The built-in blocks that are not the paper's.
MORE_BLOCKS = ("rezero", "highway", "post_activation")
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


_layout = functools.lru_cache(maxsize=64)(Layout)


@dataclass(frozen=True)
class ModelSettings:
    """The defaults are left out of stored keys, so they must never change.

    An outer block has `inner_width` 0, and a ResNet `solver_steps` 0.
    `init_weights` is the JSON text of the weights given by hand.

    A user's class is imported from `path`, but identified by the digest `graph` and the JSON text of its
    `args`. Any model but the paper's with a built-in activation has a `blueprint`. Where a study has the
    class under the digest that an earlier release gave it, `known_by` is the one that this release gives.
    """

    eps: float = 1.0
    delta: float = 1.0
    depth: int = 10
    width: int = 2
    batch_norm: bool = True
    init_scale: float = 1.0
    init_scope: str = "blocks"
    block: str = "outer"
    activation: str = "tanh"
    inner_width: int = 0
    input_layer: bool = True
    init_weights: str = ""
    kind: str = "resnet"
    solver_steps: int = 0
    args: str = ""
    graph: str = ""
    scale_input: float = 1.0
    scale_blocks: float = 1.0
    scale_output: float = 1.0
    path: str = field(default="", compare=False)
    known_by: str = field(default="", compare=False)
    blueprint: Blueprint | None = field(default=None, compare=False, repr=False)

    @classmethod
    def checked(cls, given: schema.Model, frame: Frame) -> "ModelSettings":
        """For the data that the frame is of."""
        weights, dim = GivenWeights(given.init_weights), frame.anchors.shape[1]
        if given.target is None:
            model = cls._of_blocks(weights.completing(given), dim)
        else:
            model = cls(depth=0, width=0, batch_norm=False, block=WHOLE, path=_path("_target_", given.target))
        model = replace(
            model,
            init_scale=float(given.init_scale),
            init_scope=given.init_scope,
            args=as_json(given.args) if model.path else "",
        )
        if not model.is_general:
            model = replace(model, init_weights=weights.as_text(given, model.layout(dim), frame))
        elif given.init_weights is not None or given.kind != "resnet":
            setting = "model.init_weights" if given.kind == "resnet" else "model=ode"
            raise InputError(f"{setting} needs model.block={' or '.join(BLOCKS)}, got {model.name}")
        return model.completed(dim)

    def completed(self, dim: int) -> "ModelSettings":
        """With the `graph` and the `blueprint` that these settings have, if any."""
        if not (self.is_general or is_import_path(self.activation)):
            return self
        from tunnelmap.models.traces import completed

        return completed(_with_named_settings(self) if self.block == OWN_BLOCK else self, dim)

    @classmethod
    def _of_blocks(cls, given: schema.Model, dim: int) -> Self:
        eps, delta = channel_weights(given.eps, given.delta, given.alpha)
        depth, width = given.depth, given.width or dim
        path = "" if given.block in (*BLOCKS, *MORE_BLOCKS) else _path("block", given.block)
        inner = (given.inner_width or width) if given.block == "canonical" else 0
        steps = (given.solver_steps or SOLVER_STEPS) if given.kind == "ode" else 0
        for name, size, most in (
            ("width", width, MAX_UNITS),
            ("inner_width", inner, MAX_UNITS),
            ("solver_steps", steps, MAX_DEPTH),
        ):
            if depth * size > most:
                raise InputError(f"model.depth × model.{name} must be at most {most}, got {depth} × {size}")
        if not given.input_layer and width < dim:
            raise InputError(f"model.input_layer=false needs model.width of at least {dim}, got {width}")
        if given.scale_input != 1 and not given.input_layer:
            raise InputError("model.scale_input needs model.input_layer=true")
        if given.scale_blocks != 1 and path:
            raise InputError(f"model.scale_blocks needs a built-in block, whose W is known, got {path}")
        if steps and given.batch_norm:
            raise InputError("a neural ODE has no batch norm; use model.batch_norm=false")
        return cls(
            eps=eps,
            delta=delta,
            depth=depth,
            width=width,
            batch_norm=given.batch_norm,
            block=OWN_BLOCK if path else given.block,
            path=path,
            activation=_checked_activation(given.activation),
            inner_width=inner,
            input_layer=given.input_layer,
            kind=given.kind,
            solver_steps=steps,
            scale_input=float(given.scale_input),
            scale_blocks=float(given.scale_blocks),
            scale_output=float(given.scale_output),
        )

    @property
    def is_general(self) -> bool:
        """Whether it is of another form than the paper's."""
        return self.block not in BLOCKS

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
        return self.blueprint.size if self.blueprint else self.layout(dim).size

    @property
    def evaluations(self) -> int:
        """Of a block in training's forward pass. A Runge–Kutta step takes four."""
        return self.depth * (4 * self.solver_steps or 1)

    def layout(self, dim: int) -> Layout:
        return _layout(dim, self.width, self.inner_width, self.depth, self.batch_norm, self.input_layer)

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


def _path(setting: str, given: object) -> str:
    if not (path := as_import_path(given)):
        names = (*BLOCKS, *MORE_BLOCKS) if setting == "block" else ()
        wanted = (
            f"{', '.join(names)} or an import path such as mine.Gate"
            if names
            else "an import path such as mine.Net"
        )
        raise InputError(
            f"model.{setting} must be {wanted}, got {shown(given)}{suggestion(str(given).lower(), names)}"
        )
    return path


def _with_named_settings(model: ModelSettings) -> ModelSettings:
    """Refuses an ε or δ that would not reach the block, and an argument that would go around its setting."""
    from tunnelmap.models.building import named_by, own_class

    named = named_by(own_class(model.path))
    for name, other in (("eps", "delta"), ("delta", "eps")):
        if name not in named and getattr(model, name) != 1:
            other_way = f", or move α by {other} alone with model.{name}=1" * (other in named)
            raise InputError(
                f"the constructor of {model.path} does not name {name}, so it cannot be "
                f"{getattr(model, name):g}; add it{other_way}"
            )
    for name in sorted({"width", *OFFERED} & json.loads(model.args or "{}").keys()):
        raise InputError(
            f"model.args.{name} cannot be given to a block, which gets {name} from the sweep itself"
        )
    return replace(model, batch_norm=model.batch_norm and "batch_norm" in named)


def _checked_activation(given: object) -> str:
    name = as_import_path(given) or (given if isinstance(given, str) else "")
    if is_import_path(name):
        imported(name)
    elif name not in BUILT_IN:
        raise InputError(
            f"model.activation must be {', '.join(BUILT_IN)} or an import path such as mine.swish, "
            f"got {shown(given)}{suggestion(name.lower(), BUILT_IN)}"
        )
    return name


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
