"""The `cuda` engine: trains all of an ensemble at once, one network a thread."""

import functools

import numpy as np
import torch

from tunnelmap.jit.code import WARP
from tunnelmap.jit.driver import LoadedKernel
from tunnelmap.jit.targets import ptx
from tunnelmap.training.codegen.kernel import kernel_code
from tunnelmap.training.codegen.pack import Pack
from tunnelmap.training.codegen.passes import Body
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.optimisers import Rule


def train(ensemble: Ensemble, epochs: range, device: str) -> None:
    pack, warps = Pack(ensemble, epochs), -(-len(ensemble) // WARP)
    # Spare threads of the last warp repeat the last network.
    chosen = np.arange(warps * WARP).clip(max=len(ensemble) - 1)
    slots = torch.zeros((warps, pack.header.slots, WARP), dtype=torch.float32, device=device)
    state = slots[:, : len(pack.state)].transpose(0, 1)
    state.copy_(torch.from_numpy(pack.state[:, chosen]).reshape(state.shape))
    arrays = [slots, *(torch.from_numpy(each).to(device) for each in (pack.table, *pack.data(chosen)))]
    kernel = loaded(pack.plan.bodies, pack.rule, ensemble.shape.data.dim, slots.device)
    stream = torch.cuda.current_stream(device).cuda_stream
    # An epoch a launch, so that a card with a display, and an interrupt, never wait long.
    for epoch in epochs:
        kernel.launch([*(each.data_ptr() for each in arrays), epoch, epoch + 1], warps, stream)
    pack.state[:] = state.flatten(1)[:, : len(ensemble)].cpu().numpy()
    pack.store()


@functools.cache
def loaded(bodies: tuple[Body, ...], rule: Rule, dim: int, device: torch.device) -> LoadedKernel:
    major, minor = torch.cuda.get_device_capability(device)
    return LoadedKernel(ptx("training", kernel_code(bodies, rule, dim, 1), 10 * major + minor))
