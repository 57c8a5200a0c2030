"""What this machine offers, and the record of it that goes with results."""

import ctypes
import math
import os
import platform
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import psutil

_LIBRARIES = (
    "tunnelmap",
    "numpy",
    "numba",
    "llvmlite",
    "torch",
    "pytorch-lightning",
    "ray",
    "hydra-core",
    "wandb",
)


def usable_cores() -> int:
    """The cores that this process may use, within a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def gpu_count() -> int:
    """The GPUs that PyTorch can use. Where there is no driver, PyTorch is not even imported."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count()


def peak_memory() -> int:
    """The most bytes that this process has held; where the system does not say, what it holds now."""
    with suppress(OSError, IndexError):
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    return int(psutil.Process().memory_info().rss)


def hardware() -> dict[str, str | int]:
    from llvmlite import binding

    name = platform.processor()
    with suppress(OSError, IndexError):
        name = Path("/proc/cpuinfo").read_text().split("model name")[1].splitlines()[0].strip("\t: ")
    return {
        "processor": f"{name or platform.machine()} ({binding.get_host_cpu_name()})",
        "cores": usable_cores(),
        "system": f"{platform.system()} {platform.machine()}",
    }


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    return found
