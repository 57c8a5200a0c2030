"""The `model` settings, and how ε, δ and α determine each other."""

import json
import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from tunnelmap.checks import InputError, canonical, choice, flag, number, shown, suggestion, whole
from tunnelmap.graph.activations import BUILT_IN
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.imported import as_import_path, imported, is_import_path
from tunnelmap.graph.tracing.heads import Head
from tunnelmap.models.given_weights import checked_weights
from tunnelmap.models.layout import Layout

# The paper's blocks, and the other built-in ones.
BLOCKS = ("outer", "canonical")
MORE_BLOCKS = ("rezero", "highway", "post_activation")
# What `block` is for a user's own block, and for a whole model of theirs.
OWN_BLOCK, WHOLE = "own", "whole"
# A user's block gets those of these that its constructor names.
OFFERED = ("eps", "delta", "depth", "index", "batch_norm", "activation")
ARGS = "args."
KINDS = ("resnet", "ode")
MAX_DIM = 8
MAX_DEPTH = 1000
MAX_WIDTH = 64
MAX_UNITS = 4096
_MAX_FACTOR = 1e30
_SOLVER_STEPS = 4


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
    `init_weights` is the JSON text of the weights given by hand.

    A user's class is imported from `path`, but identified by the digest `graph` and the JSON text of its
    `args`. Any model but the paper's with a built-in activation has a `blueprint`.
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
    path: str = field(default="", compare=False)
    blueprint: Blueprint | None = field(default=None, compare=False, repr=False)

    @classmethod
    def checked(cls, given: dict[str, Any], dim: int) -> "ModelSettings":
        """Each of the class's arguments is given under its name after ARGS."""
        args = _checked_args({key.removeprefix(ARGS): x for key, x in given.items() if key.startswith(ARGS)})
        if given["_target_"] is None:
            model = cls._of_blocks(given, dim)
        else:
            model = cls(
                depth=0, width=0, batch_norm=False, block=WHOLE, path=_path("_target_", given["_target_"])
            )
        model = replace(
            model,
            init_scale=canonical(number("model.init_scale", given["init_scale"], 0, _MAX_FACTOR)),
            init_scope=choice("model.init_scope", given["init_scope"], ("blocks", "all")),
            args=args if model.path else "",
        )
        if not model.is_general:
            model = replace(model, init_weights=checked_weights(given["init_weights"], model.layout(dim)))
        elif given["init_weights"] is not None or given["kind"] != "resnet":
            setting = "model.init_weights" if given["kind"] == "resnet" else "model=ode"
            raise InputError(f"{setting} needs model.block={' or '.join(BLOCKS)}, got {model.name}")
        return model.completed(dim)

    def completed(self, dim: int) -> "ModelSettings":
        """With the `graph` and the `blueprint` that these settings have, if any."""
        if not (self.is_general or is_import_path(self.activation)):
            return self
        from tunnelmap.models.traces import completed

        return completed(_with_named_settings(self) if self.block == OWN_BLOCK else self, dim)

    @classmethod
    def _of_blocks(cls, given: dict[str, Any], dim: int) -> Self:
        eps, delta = channel_weights(given["eps"], given["delta"], given["alpha"])
        depth = whole("model.depth", given["depth"], 1, MAX_DEPTH)
        width = dim if given["width"] is None else whole("model.width", given["width"], 1, MAX_WIDTH)
        path = "" if given["block"] in (*BLOCKS, *MORE_BLOCKS) else _path("block", given["block"])
        block = OWN_BLOCK if path else given["block"]
        inner = width if given["inner_width"] is None else given["inner_width"]
        inner = whole("model.inner_width", inner, 1, MAX_WIDTH) if block == "canonical" else 0
        for name, size in (("width", width), ("inner_width", inner)):
            if depth * size > MAX_UNITS:
                raise InputError(
                    f"model.depth × model.{name} must be at most {MAX_UNITS}, got {depth} × {size}"
                )
        input_layer = flag("model.input_layer", given["input_layer"])
        if not input_layer and width < dim:
            raise InputError(f"model.input_layer=false needs model.width of at least {dim}, got {width}")
        kind, batch_norm = (
            choice("model.kind", given["kind"], KINDS),
            flag("model.batch_norm", given["batch_norm"]),
        )
        if kind == "ode" and batch_norm:
            raise InputError("a neural ODE has no batch norm; use model.batch_norm=false")
        steps = _SOLVER_STEPS if given["solver_steps"] is None else given["solver_steps"]
        return cls(
            eps=eps,
            delta=delta,
            depth=depth,
            width=width,
            batch_norm=batch_norm,
            block=block,
            path=path,
            activation=_checked_activation(given["activation"]),
            inner_width=inner,
            input_layer=input_layer,
            kind=kind,
            solver_steps=whole("model.solver_steps", steps, 1, MAX_DEPTH // depth) if kind == "ode" else 0,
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
        return Layout(dim, self.width, self.inner_width, self.depth, self.batch_norm, self.input_layer)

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


def _checked_args(args: dict[str, Any]) -> str:
    rounded = {name: canonical(x) if isinstance(x, float) else x for name, x in args.items()}
    return json.dumps(rounded, sort_keys=True, separators=(",", ":")) if args else ""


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


def channel_weights(given_eps: object, given_delta: object, given_alpha: object) -> tuple[float, float]:
    """(ε, δ) from any two of ε, δ and α = δ/ε. With α alone the larger is 1; without α an unset one is."""
    eps = None if given_eps is None else number("model.eps", given_eps, 0, _MAX_FACTOR)
    delta = None if given_delta is None else number("model.delta", given_delta, 0, _MAX_FACTOR)
    if given_alpha is None:
        pair = (1.0 if eps is None else eps, 1.0 if delta is None else delta)
    else:
        pair = _with_ratio(eps, delta, number("model.alpha", given_alpha, 0, math.inf))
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
    if max(pair) > _MAX_FACTOR:
        raise InputError(
            f"model.alpha={alpha:g} needs model.eps={pair[0]:g} and model.delta={pair[1]:g}, "
            f"but each must be at most {_MAX_FACTOR:g}"
        )
    return pair
