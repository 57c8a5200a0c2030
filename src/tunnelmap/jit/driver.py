"""Loads and launches PTX through the NVIDIA driver, in the CUDA context that PyTorch has made current."""

import ctypes
import functools
import sys
from collections.abc import Sequence
from typing import Any

from tunnelmap.errors import FaultError
from tunnelmap.jit.code import ENTRY, WARP

# The driver's numbers for how much memory on the chip a kernel may ask for, and has asked for.
_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, _MAX_DYNAMIC_SHARED_SIZE_BYTES = 97, 8


@functools.cache
def library() -> Any:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def on_chip_bytes() -> int:
    """The most memory on the chip that this card gives a block: 227 KB on an H100, 48 KB on the oldest."""
    device, size = ctypes.c_int(), ctypes.c_int()
    _call("cuCtxGetDevice", ctypes.byref(device))
    _call("cuDeviceGetAttribute", ctypes.byref(size), _MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device)
    return size.value


class LoadedKernel:
    def __init__(self, ptx: str) -> None:
        module, self._function = ctypes.c_void_p(), ctypes.c_void_p()
        _call("cuModuleLoadData", ctypes.byref(module), ptx.encode())
        _call("cuModuleGetFunction", ctypes.byref(self._function), module, ENTRY.encode())
        # Unless it asks, a kernel is given 48 KB at most. Each launch still takes only its own size.
        _call("cuFuncSetAttribute", self._function, _MAX_DYNAMIC_SHARED_SIZE_BYTES, on_chip_bytes())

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
