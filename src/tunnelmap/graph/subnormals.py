"""Whether the processor flushes subnormal numbers to zero, as `torch.set_flush_denormal(True)` makes it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tunnelmap.checks import FaultError


def is_flushing() -> bool:
    least = sys.float_info.min
    return least / 4 * 4 != least


@contextmanager
def flushing(wanted: bool) -> Iterator[None]:
    """Sets it for this thread, and puts the caller's choice back afterwards."""
    before, torch = is_flushing(), sys.modules.get("torch")
    if before == wanted or torch is None:
        yield
        return
    torch.set_flush_denormal(wanted)
    try:
        yield
    finally:
        torch.set_flush_denormal(before)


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
