"""The `cuda` engine: trains all of an ensemble at once, on the device that holds it."""

import inspect
from collections.abc import Hashable
from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import NDArray

from tunnelmap.jit.driver import LoadedKernel
from tunnelmap.jit.ptx import ptx
from tunnelmap.jit.threads import WARP, ThreadArray, ThreadSlots, words
from tunnelmap.training.codegen.kernel import Data, State, train_pack
from tunnelmap.training.codegen.pack import data_of, empty_pack
from tunnelmap.training.ensemble import Ensemble

SOURCE = inspect.unwrap(train_pack)
_loaded: dict[Hashable, LoadedKernel] = {}


@torch.no_grad()
def train(ensemble: Ensemble, epochs: range) -> None:
    pack, data = arguments(ensemble)
    launch(pack, data, epochs)
    for slots, name in zip(pack.state, State._fields, strict=True):
        tensor = getattr(ensemble, name)
        tensor.copy_(slots.array.flatten(-2)[..., : len(ensemble)].reshape(tensor.shape))


def arguments(ensemble: Ensemble) -> tuple[Any, Any]:
    """The kernel's pack and data. Spare threads of the last warp repeat the last network."""
    device, warps = ensemble.weights.device, -(-len(ensemble) // WARP)
    chosen = np.arange(warps * WARP).clip(max=len(ensemble) - 1)

    def zeros(shape: tuple[int, ...]) -> torch.Tensor:
        return torch.zeros((warps, *shape, WARP), dtype=torch.float32, device=device).movedim(0, -2)

    def by_thread(array: NDArray[Any]) -> ThreadArray:
        return ThreadArray(torch.from_numpy(array).to(device).view(warps, WARP, 1, *array.shape[1:]))

    pack, data = empty_pack(ensemble.shape, zeros, ThreadSlots), data_of(ensemble, chosen)
    for slots, name in zip(pack.state, State._fields, strict=True):
        slots.array.copy_(getattr(ensemble, name).detach()[..., chosen].view(slots.array.shape))
    rows: Any = ThreadArray(torch.from_numpy(data.rows).to(device).expand(warps, WARP, -1))
    own: list[Any] = [by_thread(getattr(data, name)) for name in Data._fields[2:]]
    return pack, Data(rows, data.columns, *own)


def launch(pack: Any, data: Any, epochs: range) -> None:
    """An epoch a launch, so that a card with a display, and an interrupt, never wait long."""
    weights = pack.state.weights.array
    key = (weights.device, numba.typeof(pack))
    if key not in _loaded:
        major, minor = torch.cuda.get_device_capability(weights.device)
        _loaded[key] = LoadedKernel(ptx(SOURCE, (pack, data, 0, 0), 10 * major + minor))
    fixed, stream = list(words((pack, data))), torch.cuda.current_stream(weights.device).cuda_stream
    for epoch in epochs:
        _loaded[key].launch([*fixed, *words((epoch, epoch + 1))], weights.shape[-2], stream)
