"""Code and values as text that is the same in every process, from which digests are made."""

import dis
import functools
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from types import CodeType
from typing import Any

import numpy as np
import torch

WRITTEN_OUT = torch.dtype | range | slice | complex | bytes | Fraction | Decimal
_MESSAGES = frozenset({"print", "warn", "debug", "info", "warning", "error"})
# The instructions that use up the values which were loaded before them.
_ENDING = ("RAISE_VARARGS", "POP_", "STORE_", "RETURN_", "JUMP", "YIELD_", "GET_ITER")


def code_as_text(code: CodeType) -> str:
    """It is the same wherever the code stands in its file, and whatever its docstring and messages say."""
    used = set(_constants_in_use(code))
    constants = [plain(x) for x in code.co_consts if not isinstance(x, str) or " " not in x or x in used]
    return f"{code.co_code.hex()} {constants} {code.co_names}"


def _constants_in_use(code: CodeType) -> Iterator[str]:
    """Its texts, but for those in a `raise`, or in a statement that only prints, logs or warns."""
    waiting, is_a_message = list[str](), False
    for step in dis.get_instructions(code):
        if step.opname == "LOAD_CONST" and isinstance(step.argval, str):
            waiting.append(step.argval)
        elif step.opname in ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD"):
            is_a_message |= step.argval in _MESSAGES
        elif step.opname.startswith(_ENDING):
            if not (step.opname == "RAISE_VARARGS" or (step.opname == "POP_TOP" and is_a_message)):
                yield from waiting
            waiting, is_a_message = [], False
    yield from waiting


@functools.lru_cache(maxsize=1024)
def globals_in(code: CodeType) -> set[str]:
    return {step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}


def plain(value: object) -> str:
    """Text for a value, without any address in memory."""
    if isinstance(value, tuple | list):
        return str(list(map(plain, value)))
    if isinstance(value, set | frozenset):
        return str(sorted(map(plain, value)))
    return repr(value) if isinstance(value, int | float | str | WRITTEN_OUT | None) else type(value).__name__


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


@np.errstate(all="ignore")
def coarsely(array: Any) -> bytes:
    """To about three digits, because processors differ in the last bits of a normal draw."""
    mantissas, exponents = np.frexp(array.astype(float))
    return bytes(np.ldexp(np.round(mantissas * 1024), exponents).tobytes())
