"""Whether the processor flushes subnormal numbers to zero, as `torch.set_flush_denormal(True)` makes it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tunnelmap.errors import FaultError
from tunnelmap.jit.float_mode import set_flushing


def is_flushing() -> bool:
    least = sys.float_info.min
    return least / 4 * 4 != least


@contextmanager
def flushing(wanted: bool) -> Iterator[None]:
    """Sets it for this thread, and puts the caller's choice back afterwards."""
    if (before := is_flushing()) == wanted:
        yield
        return
    set_flushing(wanted)
    try:
        yield
    finally:
        set_flushing(before)


@contextmanager
def exact_subnormals() -> Iterator[None]:
    """For proofs. A flushed weight reads as zero, which no bound on rounding allows for."""
    if not is_flushing():
        yield
        return
    with flushing(False):
        if is_flushing():
            raise FaultError("a library has made the processor flush subnormal numbers, so nothing is proved")
        yield
