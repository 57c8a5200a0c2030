"""Loads and launches PTX through the NVIDIA driver, in the CUDA context that PyTorch has made current."""

import ctypes
import functools
import sys
from collections.abc import Sequence
from typing import Any

from tunnelmap.errors import FaultError
from tunnelmap.jit.code import ENTRY, WARP


@functools.cache
def library() -> Any:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


class LoadedKernel:
    def __init__(self, ptx: str) -> None:
        module, self._function = ctypes.c_void_p(), ctypes.c_void_p()
        _call("cuModuleLoadData", ctypes.byref(module), ptx.encode())
        _call("cuModuleGetFunction", ctypes.byref(self._function), module, ENTRY.encode())

    def launch(self, words: Sequence[int], warps: int, shared_bytes: int, stream: int) -> None:
        """Returns at once; the stream orders the launch among PyTorch's own work."""
        values = (ctypes.c_int64 * len(words))(*words)
        first = ctypes.addressof(values)
        addresses = (ctypes.c_void_p * len(words))(*range(first, first + ctypes.sizeof(values), 8))
        grid, block = (warps, 1, 1), (WARP, 1, 1)
        _call(
            "cuLaunchKernel",
            *(self._function, *grid, *block, shared_bytes, ctypes.c_void_p(stream), addresses, None),
        )


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(library(), name)(*arguments):
        text = ctypes.c_char_p()
        library().cuGetErrorString(status, ctypes.byref(text))
        raise FaultError(f"{name} failed with CUDA error {status}: {(text.value or b'unknown').decode()}")
