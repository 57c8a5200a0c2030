"""One call of an ATen operation, which can be followed by its rule or run again on other values."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tunnelmap.arrays import Floats
from tunnelmap.graph.scalar import ZERO, lifted
from tunnelmap.graph.tracing import formulas, torch_rules
from tunnelmap.graph.tracing.agreement import Step
from tunnelmap.graph.tracing.formulas import Array, UntraceableError

_PLACEMENT = ("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking")
_INDICES = ("index", "indices")
_KINDS = "bif"


def tensors_in(value: object) -> list[Tensor]:
    """Those of an operation's arguments or results, however they are nested."""
    if isinstance(value, list | tuple | deque | dict):
        return [
            x for each in (value.values() if isinstance(value, dict) else value) for x in tensors_in(each)
        ]
    return [value] if isinstance(value, Tensor) else []


def _mapped(function: Callable[[Tensor], Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """An operation's arguments with the function applied to each tensor, be it alone or in a list."""

    def mapped(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(mapped, value))
        return function(value) if isinstance(value, Tensor) else value

    return {name: mapped(each) for name, each in arguments.items()}


class Call:
    """`arguments` has all of the operation's by name, defaults included. It reads the `operands`."""

    def __init__(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.func, self.name = func, func.overloadpacket.__name__.removesuffix("_")
        self._schema = schema = func._schema.arguments
        given = dict(zip((each.name for each in schema), args, strict=False)) | kwargs
        self.arguments = {each.name: given.get(each.name, each.default_value) for each in schema}
        read = tensors_in([self.arguments[each.name] for each in schema if not each.is_out])
        self.operands = list({id(each): each for each in read}.values())
        self.indices = tensors_in([self.arguments.get(name) for name in _INDICES])
        self.written = tensors_in([self.arguments[each.name] for each in schema if each.is_write])

    def replacing(self, old: Tensor, new: Tensor) -> "Call":
        return Call(self.func, (), _mapped(lambda x: new if x is old else x, self.arguments))

    def step(self, operands: Sequence[Array], result: Tensor, in_float32: bool) -> Step:
        """Raises an `UntraceableError` if no rule is for these types and this `result`."""
        rule = self._rule(result)
        options = {"in_float32": in_float32} if self.name in torch_rules.BY_PRECISION else {}

        def follow(arrays: Sequence[Array]) -> Sequence[Array]:
            if rule is None:
                return [self._moved(arrays)]
            positional, named = self._split(self._with(arrays))
            named = {name: each for name, each in named.items() if name not in _PLACEMENT}
            found = rule(*positional, **named, **options)
            return found if isinstance(found, tuple) else [found]

        numbers = {id(each): index for index, each in enumerate(self.operands)}
        plain = _mapped(lambda each: numbers.get(id(each)), self.arguments)
        is_elementwise = torch.Tag.pointwise in self.func.tags
        kinds = [_kind(each) for each in self.operands]
        return Step(
            (self.func, rule, repr(options), repr(plain)),
            operands,
            kinds,
            follow,
            self._computed,
            is_elementwise,
        )

    def _rule(self, result: Tensor) -> Callable[..., Array] | None:
        """None for an operation that only moves entries."""
        name, data = self.name, [x for x in self.operands if not any(x is index for index in self.indices)]
        if any(each.is_complex() for each in (*data, result)):
            raise UntraceableError
        if name in torch_rules.COPIES or name in torch_rules.MOVES:
            if not all(_keeps_values(each, result) for each in data):
                raise UntraceableError
            return torch_rules.COPIES.get(name)
        if name in torch_rules.COMPARISONS:
            return torch_rules.COMPARISONS[name]
        if name in torch_rules.LOGIC and all(each.dtype == torch.bool for each in (*data, result)):
            return torch_rules.LOGIC[name]
        if name not in torch_rules.RULES:
            raise UntraceableError
        is_counting = result.dtype == torch.int64 and not any(each.is_floating_point() for each in data)
        if not (name in torch_rules.ON_WHOLE_NUMBERS if is_counting else result.is_floating_point()):
            raise UntraceableError(f"it uses aten.{name} on {result.dtype}; convert that to float first")
        return torch_rules.RULES[name]

    def _with(self, replacements: Sequence[Any]) -> dict[str, Any]:
        """The arguments with these in place of the operands, and without the tensors given as `out`."""
        by_id = {id(each): new for each, new in zip(self.operands, replacements, strict=True)}
        read = {each.name: self.arguments[each.name] for each in self._schema if not each.is_out}
        return _mapped(lambda each: by_id[id(each)], read)

    def _split(self, arguments: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        positional = [arguments[each.name] for each in self._schema if not each.kwarg_only]
        return positional, dict(list(arguments.items())[len(positional) :])

    def _run(self, arguments: dict[str, Any]) -> list[Tensor]:
        """On the CPU, with float64 for every kind of float."""
        arguments |= {x.name: _widened(self.arguments[x.name].new_empty(0)) for x in self._schema if x.is_out}
        if isinstance(arguments.get("dtype"), torch.dtype) and arguments["dtype"].is_floating_point:
            arguments["dtype"] = torch.float64
        arguments |= {"device": None} if "device" in arguments else {}
        positional, named = self._split(arguments)
        return tensors_in(self.func(*positional, **named))

    def _computed(self, values: Sequence[Floats]) -> list[Floats]:
        pairs = zip(values, self.operands, strict=True)
        tensors = [
            torch.tensor(x, dtype=torch.float64 if like.is_floating_point() else like.dtype)
            for x, like in pairs
        ]
        return [each.double().numpy() for each in self._run(self._with(tensors))]

    def _moved(self, arrays: Sequence[Array]) -> Array:
        """Runs the operation on the numbers of its entries. It fills in zeros, or its argument `value`."""
        value = self.arguments.get("value")
        fills = isinstance(value, int | float)
        entries, numbered = [ZERO, lifted(float(value)) if fills else ZERO], []  # type: ignore[arg-type]
        for tensor, array in zip(self.operands, arrays, strict=True):
            if any(tensor is index for index in self.indices):
                numbered.append(tensor.cpu())
            else:
                numbered.append(torch.arange(array.size).double().view(array.shape) + len(entries))
                entries.extend(array.flat)
        if self.arguments.get("accumulate") or self.arguments.get("reduce"):
            raise UntraceableError
        (numbers,) = self._run(self._with(numbered) | ({"value": 1} if fills else {}))
        return formulas.constants(np.array(entries, object)[numbers.long().numpy()])


def _kind(tensor: Tensor) -> str:
    return "f" if tensor.is_floating_point() else "b" if tensor.dtype == torch.bool else "i"


def _widened(tensor: Tensor) -> Tensor:
    return tensor.cpu().double() if tensor.is_floating_point() else tensor.cpu()


def _keeps_values(source: Tensor, target: Tensor) -> bool:
    if _kind(source) == _kind(target) == "i":
        return target.dtype in (source.dtype, torch.int64)
    return _KINDS.index(_kind(source)) <= _KINDS.index(_kind(target))
