"""Objects that a kernel is specialised on, so that choosing among them costs nothing in its loops."""

from dataclasses import dataclass
from typing import Any

from numba import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

_BY_KEY: dict[str, "Static"] = {}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Static:
    """In a kernel, its numbers, flags and `inline` functions are constants. Names are unique in a class."""

    name: str

    def __post_init__(self) -> None:
        _BY_KEY[repr(self)] = self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _by_key, (repr(self),)


def _by_key(key: str) -> Static:
    return _BY_KEY[key]


class StaticType(types.Type):
    """Holds the key alone, since Numba's disk cache pickles types."""


register_model(StaticType)(models.OpaqueModel)
typeof_impl.register(Static)(lambda value, _: StaticType(repr(value)))
unbox(StaticType)(lambda kind, value, c: NativeValue(c.context.get_dummy_value()))


@infer_getattr
class _Attributes(AttributeTemplate):
    key = StaticType

    def generic_resolve(self, kind: StaticType, attribute: str) -> Any:
        return self.context.resolve_value_type(getattr(_BY_KEY[kind.name], attribute))


@lower_getattr_generic(StaticType)
def _attribute(context: Any, builder: Any, kind: StaticType, _: Any, attribute: str) -> Any:
    value = getattr(_BY_KEY[kind.name], attribute)
    if callable(value):
        return context.get_dummy_value()
    return context.get_constant(context.typing_context.resolve_value_type(value), value)
