"""Watches PyTorch run a model, and keeps a scalar for every number that depends on its input or weights.

Scalars are kept by storage, so views and in-place operations need no rules of their own.
"""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from tunnelmap.graph.graph import MAX_PRODUCTS
from tunnelmap.graph.scalar import OTHER_POINT, PARTIAL, TRAINED, VARIES, ZERO, Scalar
from tunnelmap.graph.tracing import formulas, torch_rules
from tunnelmap.graph.tracing.agreement import Agreement
from tunnelmap.graph.tracing.formulas import Array, UntraceableError
from tunnelmap.graph.tracing.torch_calls import Call, tensors_in

_PRODUCTS = ("mm", "bmm", "mv", "addmm", "addmv", "baddbmm")
# The modules of `checkpoint` and `save_on_cpu`, which give the backward pass the same numbers.
_FAITHFUL_HOOKS = ("torch.utils.checkpoint", "torch.autograd.graph")
_MOST_ENTRIES = 2 * MAX_PRODUCTS
_AGREEMENT = Agreement()
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


class TooLargeError(Exception):
    """The model is far past the limit on operations, so there is no use in following it on."""


class Mode(NamedTuple):
    """How a model is recorded.

    Attributes:
        points: The size of the batch.
        followed: The row of the batch that is followed.
        training: Whether the graph is for training.
        has_fixed_weights: Whether the graph is for the present weights alone, so that what depends on
            nothing else may become a constant.
        precision: The spacing of the model's floats near 1. A result with fewer bits is not followed.
        tests_rules: Whether each rule is tested against PyTorch.
    """

    points: int
    followed: int
    training: bool = False
    has_fixed_weights: bool = False
    precision: float = 2.0**-23
    tests_rules: bool = True


class Recorder(TorchDispatchMode):
    """`obstacle` is the first thing that happened which no graph can express, wherever its result went.

    It has `met_an_unseen_batch` if an operand had a row for each point, and no operation here had made it.
    """

    supports_higher_order_operators = True

    def __init__(self, mode: Mode) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.obstacle, self.is_random, self.takes_statistics = "", False, False
        self.mode = mode
        # Holding each storage keeps its address from being used again.
        self._storages: dict[int, tuple[torch.dtype, Array, Any]] = {}
        self._made: dict[int, Any] = {}
        self.met_an_unseen_batch, self.can_be_batched = False, True
        self._draws, self._entries = itertools.count(), 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise PyTorch imports its compiler, which takes seconds."""
        return False

    def stop(self, obstacle: str) -> None:
        self.obstacle = self.obstacle or obstacle

    def follows(self, tensor: Tensor) -> bool:
        return tensor.layout == torch.strided and _key(tensor) in self._storages

    def may_change(self, tensors: Iterable[Tensor]) -> bool:
        """Whether any of their values could be others in a use of the graph."""
        with torch._C.DisableTorchFunction():
            followed = list(filter(self.follows, tensors))
            if self.mode.has_fixed_weights:
                return formulas.has_trait(VARIES, map(self.read, followed))
        return bool(followed)

    def read(self, tensor: Tensor) -> Array:
        if not self.follows(tensor):
            return _constants(tensor)
        dtype, scalars, _ = self._storages[_key(tensor)]
        places = _places(tensor)
        if dtype != tensor.dtype or tensor.is_neg() or places.max(initial=-1) >= len(scalars):
            return np.full(tensor.shape, formulas.opaque([], "it reads a tensor's memory in another way"))
        return np.asarray(scalars[places], object)

    def write(self, tensor: Tensor, scalars: Array) -> None:
        if tensor.layout != torch.strided:
            return self.stop("it makes a sparse tensor")
        size = tensor.untyped_storage().nbytes() // tensor.element_size()
        dtype, stored, _ = self._storages.get(_key(tensor), (None, (), None))
        if dtype != tensor.dtype or len(stored) != size:
            is_whole = size == tensor.numel()
            stored = (
                np.full(size, ZERO) if is_whole else self.read(tensor.detach().as_strided([size], [1], 0))
            )
            self._storages[_key(tensor)] = tensor.dtype, stored, tensor.untyped_storage()
        entries = np.broadcast_to(formulas.constants(scalars), tensor.shape)
        stored[_places(tensor).ravel()] = entries.ravel()  # type: ignore[index]
        return None

    def check_gradients(self, tensors: Iterable[Tensor]) -> None:
        """A graph's gradient goes wherever its numbers came from, so PyTorch's must go there too."""
        cut = (self.read(each) for each in tensors if not each.requires_grad and self.follows(each))
        if self.mode.training and formulas.has_trait(TRAINED, cut):
            self.stop("it cuts off a gradient, as Tensor.detach does")

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            if isinstance(func, torch._ops.HigherOrderOperator):
                self.stop(f"it uses torch.{func.name()}, which has no rule")
                return func(*args, **kwargs or {})
            if torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), _COMPOSITE):
                # Such an operation is made of others. It arrives whole only in inference mode.
                with self:
                    return func._op_dk(_COMPOSITE, *args, **kwargs or {})
            call = Call(func, args, kwargs or {})
            self.met_an_unseen_batch |= call.name != "lift_fresh" and any(map(self._is_unseen, call.operands))
            output = self._run(call, args, kwargs or {})
            made = (each for each in tensors_in(output) if each.layout == torch.strided)
            self._made.update((_key(each), each.untyped_storage()) for each in made)
            return output

    def _is_unseen(self, tensor: Tensor) -> bool:
        is_batch = tensor.layout == torch.strided and self.mode.points in tensor.shape
        return is_batch and not self.follows(tensor) and _key(tensor) not in self._made

    def _run(self, call: Call, args: Any, kwargs: dict[str, Any]) -> Any:
        func = call.func
        is_random = torch.Tag.nondeterministic_seeded in func.tags and "attention" not in call.name
        is_random &= call.arguments.get("training") is not False
        self.is_random |= is_random
        is_followed = is_random or any(map(self.follows, (*call.operands, *call.written)))
        if call.name in torch_rules.IGNORED or not is_followed:
            return func(*args, **kwargs)
        if self.mode.training and not torch.is_grad_enabled():
            self.stop("it computes under torch.no_grad or in an autograd.Function of its own")
        if func.is_view or torch.Tag.inplace_view in func.tags or call.name in torch_rules.UNDECLARED_VIEWS:
            return func(*args, **kwargs)
        operands = [self.read(each) for each in call.operands]
        # Running statistics that are only updated pass nothing on.
        is_updating = call.name in torch_rules.BATCH_NORMS and call.arguments.get("training")
        self.check_gradients(call.operands[:1] if is_updating else call.operands)
        self._check_saving(call, bool(is_updating))
        self._count(call)
        output = func(*args, **kwargs)
        self._record(call, operands, tensors_in(output), is_random)
        return output

    def _check_saving(self, call: Call, is_updating: bool) -> None:
        """Hooks on the tensors that autograd saves may alter them, or run a part of the model again."""
        hooks = torch._C._autograd._top_saved_tensors_default_hooks(False)
        if not (self.mode.training and hooks):
            return
        self.can_be_batched = False
        if getattr(hooks[0], "__module__", "") not in _FAITHFUL_HOOKS:
            self.stop("it has hooks on the tensors that autograd saves")
        elif is_updating and call.arguments.get("running_mean") is not None:
            self.stop("it has batch norm in a checkpoint, which updates the running statistics twice")

    def _count(self, call: Call) -> None:
        work = max((each.numel() for each in call.operands), default=0)
        if call.name in _PRODUCTS:
            *_, left, right = tensors_in(call.arguments)
            work = left.numel() * right.shape[-1]
        self._entries += work // self.mode.points + 1
        if self._entries > _MOST_ENTRIES:
            raise TooLargeError

    def _record(self, call: Call, operands: list[Array], results: list[Tensor], is_random: bool) -> None:
        is_fixed = self.mode.has_fixed_weights and not is_random and not formulas.has_trait(VARIES, operands)
        reason = f"it uses aten.{call.name}, which has no rule"
        reason = f"it draws random numbers with aten.{call.name}" if is_random else reason
        try:
            if not results or (is_fixed and not results[0].is_floating_point()):
                raise UntraceableError
            found = self._followed(call, operands, results[0])
        except UntraceableError as error:
            found, reason = [], str(error) or reason
            if not (results or is_fixed):
                self.stop("it turns a tensor into a Python value, as item(), float() and `if` do")
            elif torch.Tag.dynamic_output_shape in call.func.tags and not is_fixed:
                self.stop(f"it uses aten.{call.name}, where the shape of a result depends on values")
            results = results + call.written
        for result, scalars in zip(results, found, strict=False):
            self.write(result, scalars)
        others = results[len(found) :]
        if is_fixed:
            for result in filter(self.follows, others):
                self.write(result, _constants(result))
        elif others:
            unknown = formulas.opaque(operands, reason, VARIES if is_random else VARIES | PARTIAL)
            for result in others:
                self.write(result, unknown)

    def _followed(self, call: Call, operands: list[Array], result: Tensor) -> Sequence[Array]:
        """The scalars of the first results."""
        mode = self.mode
        if result.is_floating_point() and torch.finfo(result.dtype).eps > mode.precision:
            raise UntraceableError(f"it rounds to {result.dtype}, which has fewer bits than its input")
        if call.name in torch_rules.BATCH_NORMS and call.arguments.get("training"):
            return [self._batch_statistics(call)]
        if call.name == "bernoulli" and mode.training and isinstance(call.arguments.get("p"), float):
            return [self._dropout_mask(result.shape, call.arguments["p"])]
        if self.may_change(call.indices):
            call = _as_masked_fill(call)
            operands = [self.read(each) for each in call.operands]
        if call.name == "pow" and not self.may_change(tensors_in(call.arguments["exponent"])):
            # A negative base has a power only for an exponent that is known to be whole.
            pairs = zip(call.operands, operands, strict=True)
            operands = [_constants(x) if x is not call.arguments["self"] else own for x, own in pairs]
        step = call.step(operands, result, in_float32=mode.training)
        try:
            found = step.follow(operands)
            is_right = not mode.tests_rules or _AGREEMENT.holds(step)
        except Exception:
            raise UntraceableError(f"its arguments to aten.{call.name} have no rule") from None
        if not is_right:
            raise UntraceableError(f"the rule for aten.{call.name} does not give PyTorch's values")
        return found

    def _batch_statistics(self, call: Call) -> Array:
        names = ("input", "weight", "bias", "running_mean", "running_var")
        tensors: list[Any] = [call.arguments.get(name) for name in names]
        arrays: list[Array] = [None if each is None else self.read(each) for each in tensors]
        x, gain, bias, mean, variance = arrays
        *_, momentum, eps = call.arguments.values()
        self.takes_statistics = True
        if len(x) == 1:
            # PyTorch takes each point's channels for those of one large point.
            raise UntraceableError("it uses instance_norm, which has no rule")
        if not self.mode.training or len(x) != self.mode.points:
            return OTHER_POINT
        self.check_gradients(tensors_in(tensors[1:3]))
        shifted, shift, own_mean, own_variance = formulas.batch_statistics(x)
        if mean is not None:
            count = Scalar("count")
            self.write(tensors[3], mean + (shift + own_mean - mean) * momentum)
            self.write(tensors[4], variance + (own_variance * (count / (count - 1)) - variance) * momentum)
        return formulas.batch_norm(shifted, gain, bias, own_mean, own_variance, eps)

    def _dropout_mask(self, shape: tuple[int, ...], kept: float) -> Array:
        if shape[:1] != (self.mode.points,):
            raise UntraceableError
        mask = np.full((self.mode.points, int(np.prod(shape[1:]))), OTHER_POINT)
        draws = np.array([Scalar("noise", value=next(self._draws)) for _ in mask[0]])
        mask[self.mode.followed] = formulas.greater(kept, draws)
        return mask.reshape(shape)


def _as_masked_fill(call: Call) -> Call:
    """`h[mask] = number` is the one use of indices that depend on values which can be followed."""
    given = call.arguments
    if call.name == "index_put" and not given["accumulate"] and given["values"].numel() == 1:
        *skipped, mask = given["indices"]
        if mask.dtype == torch.bool and all(each is None for each in skipped):
            trailing = given["self"].ndim - len(skipped) - mask.ndim
            arguments = given["self"], mask[(..., *[None] * trailing)], given["values"].reshape(())
            return Call(torch.ops.aten.masked_fill.Tensor, arguments, {})
    raise UntraceableError(f"it uses aten.{call.name} with indices that depend on values")


def _constants(tensor: Tensor) -> Array:
    if tensor.is_complex():
        return np.full(tensor.shape, formulas.opaque([], "it computes with complex numbers", PARTIAL))
    return formulas.constants(tensor.detach().cpu().to_dense().double().resolve_neg().numpy())


def _key(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def _places(tensor: Tensor) -> Any:
    return _places_of(tensor.shape, tensor.stride()) + tensor.storage_offset()


@functools.lru_cache(maxsize=32)
def _places_of(shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    places = np.array(0)
    for size, stride in zip(shape, strides, strict=True):
        places = places[..., None] + np.arange(size) * stride
    return places
