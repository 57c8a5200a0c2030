"""Watches PyTorch run a model, and keeps a scalar for every number that depends on its input or weights.

Scalars are kept by storage, so views and in-place operations need no rules of their own.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from tunnelmap.graph.graph import MAX_PRODUCTS
from tunnelmap.graph.scalar import OTHER_POINT, ZERO, Scalar
from tunnelmap.graph.tracing import formulas, torch_rules
from tunnelmap.graph.tracing.formulas import Array, UntraceableError

_PLACEMENT = ("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking")
_PRODUCTS = ("mm", "bmm", "mv", "addmm", "addmv", "baddbmm")
_BATCH_NORMS = ("native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm")
_LEAVING = (
    "numpy",
    "tolist",
    "__array__",
    "__dlpack__",
    "data_ptr",
    "untyped_storage",
    "apply_",
    "item",
    "__float__",
)
_COPYING = ("tensor", "new_tensor", "as_tensor", "asarray")
_AROUND_AUTOGRAD = ("detach", "detach_", "data", "register_hook")
_MOST_ENTRIES = 2 * MAX_PRODUCTS


class TooLargeError(Exception):
    """The model is far past the limit on operations, so there is no use in following it on."""


class Recorder(TorchDispatchMode):
    """`obstacle` is the first thing that happened which no graph can express, wherever its result went."""

    def __init__(self, points: int, followed: int, training: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.obstacle, self.is_random, self.takes_statistics = "", False, False
        self._points, self._followed, self._training = points, followed, training
        # Holding each storage keeps its address from being used again.
        self._storages: dict[int, tuple[torch.dtype, Array, Any]] = {}
        self._draws, self._entries = itertools.count(), 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise PyTorch imports its compiler, which takes seconds."""
        return False

    def stop(self, obstacle: str) -> None:
        self.obstacle = self.obstacle or obstacle

    def follows(self, tensor: object) -> bool:
        return (
            isinstance(tensor, Tensor) and tensor.layout == torch.strided and _key(tensor) in self._storages
        )

    def read(self, tensor: Tensor) -> Array:
        if not self.follows(tensor):
            return formulas.constants(tensor.detach().cpu().to_dense().double().numpy())
        dtype, scalars, _ = self._storages[_key(tensor)]
        if dtype != tensor.dtype:
            return np.full(tensor.shape, Scalar("opaque", value="it reads a tensor's bits as another type"))
        return np.asarray(scalars[_places(tensor)], object)

    def write(self, tensor: Tensor, scalars: Array) -> None:
        if not self.follows(tensor):
            size = tensor.untyped_storage().nbytes() // tensor.element_size()
            is_whole = size == tensor.numel()
            rest = np.full(size, ZERO) if is_whole else self.read(tensor.detach().as_strided([size], [1], 0))
            self._storages[_key(tensor)] = tensor.dtype, rest, tensor.untyped_storage()
        self._storages[_key(tensor)][1][_places(tensor).ravel()] = np.broadcast_to(
            formulas.constants(scalars), tensor.shape
        ).ravel()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            return self._run(func, args, kwargs or {})

    def _run(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = func.overloadpacket.__name__.removesuffix("_")
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        is_random = torch.Tag.nondeterministic_seeded in func.tags and "attention" not in name
        self.is_random |= is_random
        if name in (*torch_rules.SHAPED_LIKE, "detach") or not (is_random or any(map(self.follows, tensors))):
            return func(*args, **kwargs)
        if self._training and not torch.is_grad_enabled():
            self.stop("it computes under torch.no_grad or in an autograd.Function of its own")
        if func.is_view or torch.Tag.inplace_view in func.tags or name == "_unsafe_view":
            return func(*args, **kwargs)
        positional, named = _by_schema(func, args, kwargs)
        arrays = {id(each): self.read(each) for each in tensors}
        self._count(name, tensors)
        output = func(*args, **kwargs)
        results = [each for each in tree_leaves(output) if isinstance(each, Tensor)]
        unknown = formulas.opaque(arrays.values(), _unknown(name, is_random))
        try:
            if not results:
                self.stop("it turns a tensor into a Python value, as item(), float() and `if` do")
                raise UntraceableError
            first = self._result(name, func, positional, named, arrays, results[0])
        except UntraceableError:
            first = unknown
            if torch.Tag.dynamic_output_shape in func.tags:
                self.stop(unknown.value)
            results += _written(func, args, kwargs)
        for index, result in enumerate(results):
            self.write(result, unknown if index else first)
        return output

    def _count(self, name: str, tensors: list[Tensor]) -> None:
        work = max((each.numel() for each in tensors), default=0)
        if name in _PRODUCTS:
            work = tensors[-2].numel() * tensors[-1].shape[-1]
        self._entries += work // self._points + 1
        if self._entries > _MOST_ENTRIES:
            raise TooLargeError

    def _result(
        self, name: str, func: Any, args: list[Any], named: dict[str, Any], arrays: Any, like: Tensor
    ) -> Array:
        if name in torch_rules.MOVES and "out" not in named:
            return self._moved(func, args, named, arrays, like)
        tensors = [each for each in args if isinstance(each, Tensor)]
        values, options = tree_map_only(Tensor, lambda each: arrays[id(each)], (args, named))
        options = {key: value for key, value in options.items() if key not in (*_PLACEMENT, "out")}
        if name == "_to_copy" and _keeps_values(tensors[0], like):
            return values[0]
        if name in torch_rules.LOGIC and all(each.dtype == torch.bool for each in (*tensors, like)):
            return torch_rules.LOGIC[name](*values)
        if not (like.is_floating_point() or name in torch_rules.COMPARISONS):
            raise UntraceableError
        if name in _BATCH_NORMS:
            return self._batch_norm(args, values)
        if name == "bernoulli" and self._training and isinstance(values[-1], float):
            return self._dropout_mask(like.shape, values[-1])
        if name not in torch_rules.RULES or any(each.is_complex() for each in tensors):
            raise UntraceableError
        extra = {"in_float32": self._training} if name in torch_rules.BY_PRECISION else {}
        return torch_rules.RULES[name](*values, **options, **extra)

    def _moved(self, func: Any, args: list[Any], named: dict[str, Any], arrays: Any, like: Tensor) -> Array:
        entries, is_indexed = [ZERO], func.overloadpacket.__name__.rstrip("_") in torch_rules.INDEXED

        def numbered(tensor: Tensor) -> Tensor:
            if is_indexed and not tensor.is_floating_point():
                if self.follows(tensor):
                    raise UntraceableError
                return tensor.cpu()
            entries.extend(arrays[id(tensor)].flat)
            return torch.arange(len(entries) - tensor.numel(), len(entries)).double().view(tensor.shape)

        if func.overloadpacket.__name__ == "copy_":
            if not _keeps_values(args[1], like):
                raise UntraceableError
            return arrays[id(args[1])]
        if not like.is_floating_point() and (is_indexed or like.dtype != torch.bool):
            raise UntraceableError
        numbers = func(*tree_map_only(Tensor, numbered, args), **named)
        return np.array(entries, object)[numbers.long().numpy()]

    def _batch_norm(self, tensors: list[Any], values: list[Any]) -> Array:
        x, gain, bias, mean, variance, by_batch, momentum, eps = values
        if not by_batch:
            return formulas.batch_norm(x, gain, bias, mean, variance, eps)
        self.takes_statistics = True
        if not self._training or len(x) != self._points:
            return OTHER_POINT
        shifted, shift, own_mean, own_variance = formulas.batch_statistics(x)
        if mean is not None:
            count = Scalar("count")
            self.write(tensors[3], mean + (shift + own_mean - mean) * momentum)
            self.write(tensors[4], variance + (own_variance * (count / (count - 1)) - variance) * momentum)
        return formulas.batch_norm(shifted, gain, bias, own_mean, own_variance, eps)

    def _dropout_mask(self, shape: tuple[int, ...], kept: float) -> Array:
        if shape[:1] != (self._points,):
            raise UntraceableError
        mask = np.full((self._points, int(np.prod(shape[1:]))), OTHER_POINT)
        draws = np.array([Scalar("noise", value=next(self._draws)) for _ in mask[0]])
        mask[self._followed] = formulas.greater(kept, draws)
        return mask.reshape(shape)


class Escapes(TorchFunctionMode):
    """Tells a recorder of what leaves PyTorch's operations, or steps around autograd in training."""

    def __init__(self, recorder: Recorder, training: bool) -> None:
        super().__init__()
        self._training = training
        self._recorder, self._watched = recorder, _LEAVING + _AROUND_AUTOGRAD * training

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        name = getattr(func, "__self__").__name__ if name in ("__get__", "__set__") else name  # noqa: B009
        if name in self._watched and args and self._recorder.follows(args[0]):
            self._recorder.stop(f"it uses Tensor.{name}")
        if name in _COPYING:
            data = args[1:] if name == "new_tensor" else args
            # A tensor is copied without its gradient, and the entries of a list as plain numbers.
            is_seen = data and isinstance(data[0], Tensor) and not (self._training and name != "as_tensor")
            if not is_seen and any(map(self._recorder.follows, tree_leaves(data))):
                self._recorder.stop(f"it copies values with torch.{name}")
        return func(*args, **kwargs or {})


def _unknown(name: str, is_random: bool) -> str:
    return (
        f"it draws random numbers with aten.{name}"
        if is_random
        else f"it uses aten.{name}, which has no rule"
    )


def _key(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def _places(tensor: Tensor) -> Any:
    places = np.array(tensor.storage_offset())
    for size, stride in zip(tensor.shape, tensor.stride(), strict=True):
        places = places[..., None] + np.arange(size) * stride
    return places


def _keeps_values(source: Tensor, target: Tensor) -> bool:
    return not source.is_complex() and (target.is_floating_point() or source.dtype == target.dtype)


def _by_schema(func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """All the arguments, defaults included: those that go by position, and those that go by name."""
    positional, named = list(args), {}
    for each in func._schema.arguments[len(args) :]:
        value = kwargs.get(each.name, each.default_value)
        if each.kwarg_only:
            named[each.name] = value
        else:
            positional.append(value)
    return positional, named


def _written(func: Any, args: Any, kwargs: dict[str, Any]) -> list[Tensor]:
    given = dict(zip((each.name for each in func._schema.arguments), args, strict=False)) | kwargs
    names = [each.name for each in func._schema.arguments if each.alias_info and each.alias_info.is_write]
    return [each for each in tree_leaves([given.get(name) for name in names]) if isinstance(each, Tensor)]
