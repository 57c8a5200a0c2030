"""Arithmetic in settings, such as 1/sqrt(depth). The text is parsed, and never run as code."""

import ast
import functools
import math
import operator
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., float]] = {
    "sqrt": math.sqrt,
    "exp": math.exp,
    "log": math.log,
    "min": min,
    "max": max,
}
GRAMMAR = f"numbers, settings, + - * / ** and {', '.join(_FUNCTIONS)}"
_LONGEST = 400


class Formula:
    """`names` are the settings that it reads. Text that is no formula raises a `ValueError`."""

    def __init__(self, text: str) -> None:
        self.names: list[str] = []
        tree = _parsed(text)
        self.is_one_term = isinstance(tree, ast.Name | ast.Attribute | ast.Constant)
        self._value = self._compiled(tree)

    def value(self, numbers: dict[str, float]) -> float:
        return self._value(numbers)

    def _compiled(self, node: ast.expr | None) -> Callable[[dict[str, float]], float]:
        match node:
            case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
                return lambda _: float(number)
            case ast.Name(id="inf"):
                return lambda _: math.inf
            case ast.Name() | ast.Attribute():
                name = ast.unparse(node)
                self.names.append(name)
                return operator.itemgetter(name)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                function, arguments = _OPERATORS[type(op)], [left, right]
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                function, arguments = _OPERATORS[type(sign)], [operand]
            case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
                function = _FUNCTIONS[name]
            case _:
                raise ValueError("not a formula")
        parts = list(map(self._compiled, arguments))
        return lambda numbers: function(*(part(numbers) for part in parts))


@functools.lru_cache(maxsize=1024)
def formula_in(text: str) -> Formula | None:
    with suppress(ValueError, RecursionError):
        return Formula(text)
    return None


def split(text: str) -> list[str] | str | None:
    """A command line's formula, or those of its list; None if it holds anything else."""
    text = text.strip()
    # An interpolation counts as a name of the same length.
    tree: Any = _parsed(re.sub(r"\$\{[^{}]*\}", lambda match: "_" * len(match[0]), text))
    is_list = isinstance(tree, ast.List | ast.Tuple)
    items = tree.elts if is_list else [tree]
    if tree is None or not all(formula_in(ast.unparse(item)) for item in items):
        return None
    return [text[item.col_offset : item.end_col_offset] for item in items] if is_list else text


def _parsed(text: str) -> ast.expr | None:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        if len(text) <= _LONGEST and text.isascii() and "#" not in text:
            return ast.parse(text.strip(), mode="eval").body
    return None
