"""What this machine offers, and the record of it that goes with results."""

import ctypes
import gc
import math
import os
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import psutil

_LIBRARIES = (
    "tunnelmap",
    "numpy",
    "llvmlite",
    "torch",
    "pytorch-lightning",
    "ray",
    "hydra-core",
    "wandb",
)
# Slurm, Grid Engine, PBS and LSF. Not every site also binds a job to its cores.
_ALLOTTED_CORES = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NSLOTS", "NCPUS", "LSB_DJOB_NUMPROC")
# For a process that is one of as many as there are cores.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


class Card(NamedTuple):
    name: str
    multiprocessors: int
    memory: int


def usable_cores() -> int:
    """The cores that this process may use, within a container's quota and a scheduler's allotment."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    limits += [int(value) for name in _ALLOTTED_CORES if (value := os.environ.get(name, "")).isdecimal()]
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        limits += [math.ceil(quota / period) for quota, period in _cgroup_limits("cpu", names)]
    return min(limit for limit in limits if limit > 0)


def usable_memory() -> int:
    """In bytes, within the limit of a container or a batch job."""
    files = ("memory.max", "memory.limit_in_bytes")
    limits = [limit for name in files for (limit,) in _cgroup_limits("memory", [name])]
    return min([int(psutil.virtual_memory().total), *limits])


def _cgroup_limits(controller: str, names: list[str]) -> Iterator[list[int]]:
    """The numbers in these files, for this process's control group and each above it, in either version."""
    folders = {_CGROUPS, _CGROUPS / controller}
    with suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                folders |= {_CGROUPS / controllers / each for each in (own, *own.parents)}
    for folder in folders:
        # Where there is no limit, a file is absent or says "max".
        with suppress(OSError, ValueError):
            yield [int(word) for name in names for word in (folder / name).read_text().split()]


def cards() -> list[Card]:
    """The NVIDIA GPUs that PyTorch can use. Where there is no driver, PyTorch is not even imported."""
    if not _driver_version() or why_no_card():
        return []
    import torch

    found = map(
        torch.cuda.get_device_properties, range(torch.cuda.device_count() * torch.cuda.is_available())
    )
    return [Card(each.name, each.multi_processor_count, each.total_memory) for each in found]


def why_no_card() -> str:
    """Why PyTorch cannot use this machine's NVIDIA GPUs, if it has a driver for any."""
    if not (driver := _driver_version()):
        return ""
    import torch

    if not (built := torch.version.cuda):
        return "this PyTorch is built without CUDA"
    older = "install PyTorch's cu126 build, or build the image with CUDA=cu126"
    if driver // 1000 < int(built.partition(".")[0]):
        needed = " (580 or newer)" * built.startswith("13.")
        return (
            f"PyTorch needs a driver for CUDA {built}{needed}, and this one is for {driver // 1000}."
            f"{driver % 1000 // 10}; update it, or {older}"
        )
    if not torch.cuda.is_available():
        return ""
    least = min(int(re.sub(r"\D", "", name)) for name in torch.cuda.get_arch_list())
    for index in range(torch.cuda.device_count()):
        major, minor = torch.cuda.get_device_capability(index)
        if 10 * major + minor < least:
            name = torch.cuda.get_device_name(index)
            return f"PyTorch needs sm_{least} or newer, and {name} is sm_{major}{minor}; {older}"
    return ""


def _driver_version() -> int:
    """The newest CUDA that NVIDIA's driver runs, as 12060 for 12.6; 0 without a driver."""
    with suppress(OSError):
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        version = ctypes.c_int()
        driver.cuDriverGetVersion(ctypes.byref(version))
        return version.value
    return 0


def peak_memory() -> int:
    """The most bytes that this process has held; where the system does not say, what it holds now."""
    with suppress(OSError, IndexError):
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    return int(psutil.Process().memory_info().rss)


def hardware(with_cards: bool = True) -> dict[str, Any]:
    from llvmlite import binding

    name = platform.processor()
    with suppress(OSError, IndexError):
        name = Path("/proc/cpuinfo").read_text().split("model name")[1].splitlines()[0].strip("\t: ")
    return {
        "processor": f"{name or platform.machine()} ({binding.get_host_cpu_name()})",
        "cores": usable_cores(),
        "system": f"{platform.system()} {platform.machine()}",
        "cards": [card._asdict() for card in cards()] if with_cards else [],
    }


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    return found


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes millions of objects, among which Python would keep searching for garbage."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
