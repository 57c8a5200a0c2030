"""The `model` settings, and how ε, δ and α determine each other."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

from tunnelmap.checks import InputError, canonical, choice, flag, number, shown, suggestion, whole
from tunnelmap.graph.operations import BUILT_IN
from tunnelmap.graph.operations.imported import imported, is_import_path
from tunnelmap.models.given_weights import checked_weights
from tunnelmap.models.layout import Layout

BLOCKS = ("outer", "canonical")
KINDS = ("resnet", "ode")
MAX_DIM = 8
MAX_DEPTH = 1000
MAX_WIDTH = 64
MAX_UNITS = 4096
_MAX_FACTOR = 1e30
_SOLVER_STEPS = 4


@dataclass(frozen=True)
class ModelSettings:
    """The defaults are left out of stored keys, so they must never change.

    An outer block has `inner_width` 0, and a ResNet `solver_steps` 0.
    `init_weights` is the JSON text of the weights given by hand.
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

    @classmethod
    def checked(cls, given: dict[str, Any], dim: int) -> Self:
        eps, delta = channel_weights(given["eps"], given["delta"], given["alpha"])
        depth = whole("model.depth", given["depth"], 1, MAX_DEPTH)
        width = dim if given["width"] is None else whole("model.width", given["width"], 1, MAX_WIDTH)
        block = choice("model.block", given["block"], BLOCKS)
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
        model = cls(
            eps=eps,
            delta=delta,
            depth=depth,
            width=width,
            batch_norm=batch_norm,
            init_scale=canonical(number("model.init_scale", given["init_scale"], 0, _MAX_FACTOR)),
            init_scope=choice("model.init_scope", given["init_scope"], ("blocks", "all")),
            block=block,
            activation=_checked_activation(given["activation"]),
            inner_width=inner,
            input_layer=input_layer,
            kind=kind,
            solver_steps=whole("model.solver_steps", steps, 1, MAX_DEPTH // depth) if kind == "ode" else 0,
        )
        return replace(model, init_weights=checked_weights(given["init_weights"], model.layout(dim)))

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


def _checked_activation(given: object) -> str:
    name = given.replace(":", ".", 1) if isinstance(given, str) else ""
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
