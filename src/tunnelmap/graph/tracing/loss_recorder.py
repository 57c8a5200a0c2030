"""Follows a loss, which unlike a model sums over the batch, and picks entries by the labels."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._decomp import decomposition_table

from tunnelmap.graph.scalar import OTHER_POINT, VARIES, Scalar, maximum
from tunnelmap.graph.tracing import formulas as f
from tunnelmap.graph.tracing.formulas import Array, UntraceableError
from tunnelmap.graph.tracing.recorder import Mode, Recorder
from tunnelmap.graph.tracing.torch_calls import Call

# PyTorch has these written in simpler operations, and those are followed.
_DECOMPOSED = (
    *("mse_loss", "smooth_l1_loss", "huber_loss", "soft_margin_loss", "multi_margin_loss"),
    *("binary_cross_entropy_with_logits", "nll_loss_forward"),
)
_LOGARITHMS = ("log", "log1p", "log2", "log10", "logit")
# From this logit on, PyTorch's float32 sigmoid is exactly 1, and passes no gradient.
_SURE = 24 * math.log(2)
# Its `binary_cross_entropy` divides by at least 1e-12, so the gradient fades below this logit.
_FADING = math.log(1e-12)
# That function never takes a logarithm to be below minus this.
_WORST_LOSS = 100.0
# A sigmoid below this logit is lost beside any constant that guards a logarithm.
_NEGLIGIBLE = -40.0


class LossRecorder(Recorder):
    """Its further rules have no test of their own, so the whole graph must be compared with the loss."""

    def __init__(self, mode: Mode) -> None:
        super().__init__(mode)
        self._is_decomposing = False

    def check_gradients(self, tensors: Any) -> None:
        """Autograd sees a decomposed operation whole, so its parts carry no gradients."""
        if not self._is_decomposing:
            super().check_gradients(tensors)

    def _run(self, call: Call, args: Any, kwargs: dict[str, Any]) -> Any:
        if call.name not in _DECOMPOSED or not torch.is_grad_enabled():
            return super()._run(call, args, kwargs)
        self.check_gradients(call.operands)
        self._is_decomposing = True
        try:
            with self:
                return decomposition_table[call.func](*args, **kwargs)
        finally:
            self._is_decomposing = False

    def _followed(self, call: Call, operands: list[Array], result: Tensor) -> Sequence[Array]:
        by_tensor = {id(tensor): array for tensor, array in zip(call.operands, operands, strict=True)}
        given = {name: by_tensor.get(id(each), each) for name, each in call.arguments.items()}
        if call.name in ("eq", "ne"):
            is_equal = _equal(given["self"], given["other"])
            return [is_equal if call.name == "eq" else 1 - is_equal]
        if call.name in ("gather", "index", "index_select") and self.may_change(call.indices):
            return [self._picked(call, operands, result)]
        if call.name == "binary_cross_entropy":
            return [self._cross_entropy(given)]
        if call.name in _REDUCTIONS and OTHER_POINT in given["self"].flat:
            over_points = _Over(self.mode, given["self"], given.get("dim"))
            if over_points.axis is not None:
                return [f.constants(_REDUCTIONS[call.name](over_points, given)).reshape(result.shape)]
        if call.name == "div" and self._is_a_count(given):
            return [given["self"] / (given["other"] // self.mode.points * Scalar("count"))]
        if call.name in _LOGARITHMS:
            operands = [f.constants(f.each(_for_a_logarithm, each)) for each in operands]
        return super()._followed(call, operands, result)

    def _is_a_count(self, given: dict[str, Any]) -> bool:
        """Whether this divides by the size of the batch. A second trace, of another size, confirms that."""
        divisor = given["other"]
        is_multiple = type(divisor) is int and divisor > 0 and divisor % self.mode.points == 0
        return is_multiple and not given.get("rounding_mode") and f.has_trait(VARIES, [given["self"]])

    def _picked(self, call: Call, operands: list[Array], result: Tensor) -> Array:
        """Takes the entries for each value that one index may have, and keeps those for the value it has."""
        index, *others = (each for each in call.indices if self.follows(each))
        if others or index.dtype != torch.int64 or index.shape != result.shape:
            raise UntraceableError(f"it uses aten.{call.name} with indices that depend on values")
        listed = call.arguments.get("indices", [])
        axis = call.arguments.get("dim", next((k for k, each in enumerate(listed) if each is index), 0))
        size, wanted, found = call.arguments["self"].shape[axis], self.read(index), f.constants(np.nan)
        for value in range(size):
            fixed = call.replacing(index, torch.full_like(index, value))
            (entries,) = fixed.step(operands, result, in_float32=True).follow(operands)
            is_wanted = _equal(wanted, value) + (_equal(wanted, value - size) if listed else 0)
            found = f.where(is_wanted, entries, found) if value else entries
        return found

    def _cross_entropy(self, given: dict[str, Any]) -> Array:
        """In terms of the logit, since a probability that rounds to 1 would make the gradient NaN."""
        if any(each.op != "sigmoid" and each is not OTHER_POINT for each in given["self"].flat):
            raise UntraceableError("it takes the binary cross-entropy of something other than a sigmoid")
        logits = f.each(lambda each: each.args[0] if each.args else each, given["self"])
        is_sure, below = f.greater(logits, _SURE), f.minimum(logits - _FADING, 0.0)
        logits = f.minimum(logits, _SURE) + (f.apply("elu", below) - below)
        losses = (1 - given["target"]) * (logits + is_sure * (_WORST_LOSS - _SURE)) - f.log_sigmoid(logits)
        losses = losses if given["weight"] is None else losses * given["weight"]
        over_points = _Over(self.mode, f.constants(losses), None)
        if not given["reduction"]:
            return losses
        return (over_points.mean if given["reduction"] == 1 else over_points.total)(losses).reshape(())


def _for_a_logarithm(x: Scalar, depth: int = 4) -> Scalar:
    """With the sigmoids in its last sums, clamps and choices computed in the way that PyTorch does.

    A kernel's own sigmoid errs by 10⁻⁷ even near 0, which the logarithm of p + 10⁻⁷ would magnify.
    """
    if not depth or x.op not in ("dot", "maximum", "select"):
        return x
    args = tuple(
        _as_in_pytorch(each) if each.op == "sigmoid" else _for_a_logarithm(each, depth - 1) for each in x.args
    )
    return x if args == x.args else Scalar(x.op, args, x.value)


def _as_in_pytorch(sigmoid: Scalar) -> Scalar:
    (logit,) = sigmoid.args
    is_sure = (logit - _SURE).apply("step")
    # As a product, so that an infinite gradient becomes NaN here, as it does in PyTorch.
    held = maximum(logit, _NEGLIGIBLE) * (1 - is_sure) + is_sure * 2 * _SURE
    return 1 / (1 + (-held).apply("exp"))


def _equal(a: Array, b: Array) -> Array:
    return 1 - f.apply("step", f.apply("abs", a - b))


class _Over:
    """Sums over those `axes` of an array. `axis` is the one that has the points, or None."""

    def __init__(self, mode: Mode, array: Array, axes: f.Axes) -> None:
        listed = range(array.ndim) if axes in (None, []) else np.ravel(axes).tolist()
        self._axes = [each % max(1, array.ndim) for each in listed][: array.ndim]
        self._followed, self.array = mode.followed, array
        fitting = [each for each in self._axes if array.shape[each] == mode.points]
        self.axis = fitting[0] if len(fitting) == 1 else None
        self.count = int(np.prod([array.shape[each] for each in self._axes])) // mode.points * Scalar("count")

    def total(self, array: Array) -> Array:
        """With the axes kept."""
        if self.axis is None:
            raise UntraceableError(OTHER_POINT.value)
        return f.apply("total", f.total(np.take(array, [self._followed], self.axis), self._axes, keep=True))

    def mean(self, array: Array) -> Array:
        return self.total(array) / self.count


def _variance(over: _Over, given: dict[str, Any]) -> Array:
    fewer = 1 if given.get("correction") is None else given["correction"]
    return over.total(f.apply("square", over.array - over.mean(over.array))) / (over.count - fewer)


def _norm(over: _Over, given: dict[str, Any]) -> Array:
    if given["ord"] == 1:
        return over.total(f.apply("abs", over.array))
    if given["ord"] != 2:
        raise UntraceableError
    return f.root(over.total(f.apply("square", over.array)))


_REDUCTIONS: dict[str, Callable[[_Over, dict[str, Any]], Array]] = {
    "sum": lambda over, _: over.total(over.array),
    "mean": lambda over, _: over.mean(over.array),
    "var": _variance,
    "std": lambda over, given: f.root(_variance(over, given)),
    "linalg_vector_norm": _norm,
}
