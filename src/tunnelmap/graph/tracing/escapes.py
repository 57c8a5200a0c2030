"""Watches for the ways in which a model's numbers can leave PyTorch's operations, unseen by a recorder."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from tunnelmap.graph.tracing.recorder import Recorder
from tunnelmap.graph.tracing.torch_calls import tensors_in

_LEAVING = ("numpy", "tolist", "item", "apply_", "map_", "map2_", "data_ptr", "untyped_storage")
_CONVERTING = ("__array__", "__dlpack__", "__float__", "__reduce_ex__", "__deepcopy__")
_DECIDING = ("__bool__", "__int__", "__index__", "__contains__", "is_nonzero", "equal", "allclose")
INTO_PYTHON = (*_LEAVING, *_CONVERTING, *_DECIDING)
_COPYING = ("tensor", "new_tensor", "as_tensor", "asarray")
_AROUND_AUTOGRAD = ("data", "_version", "grad_fn", "register_hook", "register_post_accumulate_grad_hook")
_WRITING = re.compile(r".*[^_]_|__set(item)?__|__i(add|sub|mul|truediv|floordiv|mod|pow)__|register_.*")


class Escapes(TorchFunctionMode):
    def __init__(self, recorder: Recorder, training: bool) -> None:
        super().__init__()
        self._recorder, self._training = recorder, training
        self._watched = _LEAVING + _CONVERTING + _AROUND_AUTOGRAD * training

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        name = getattr(func, "__self__").__name__ if name in ("__get__", "__set__") else name  # noqa: B009
        if name in self._watched and self._recorder.may_change(tensors_in(args)):
            self._recorder.stop(f"it uses Tensor.{name}")
        if name in _COPYING:
            data = [*(args[1:] if name == "new_tensor" else args), *kwargs.values()]
            # A whole tensor is copied by an operation, but the entries of a list as plain numbers.
            if data and not isinstance(data[0], Tensor) and self._recorder.may_change(tensors_in(data)):
                self._recorder.stop(f"it copies values with torch.{name}")
        return func(*args, **kwargs)


class Readings(TorchFunctionMode):
    """`names` has each way in which code took a tensor's values into Python, where it can branch on them."""

    def __init__(self) -> None:
        super().__init__()
        self.names: list[str] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if (name := getattr(func, "__name__", "")) in INTO_PYTHON:
            self.names.append(name)
        return func(*args, **(kwargs or {}))


class Writings(TorchFunctionMode):
    """`names` has each way in which code wrote to these tensors, even where that left their values."""

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        super().__init__()
        self.names: list[str] = []
        self._storages = {each.untyped_storage()._cdata for each in tensors}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        writes = _WRITING.fullmatch(name) or kwargs.get("inplace")
        targets = tensors_in([kwargs.get("out"), *([*args, *kwargs.values()][:1] if writes else ())])
        if any(x.layout == torch.strided and x.untyped_storage()._cdata in self._storages for x in targets):
            self.names.append(name)
        return func(*args, **kwargs)
