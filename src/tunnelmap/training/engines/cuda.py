"""The `cuda` engine: trains all of an ensemble at once, one network a warp."""

import functools
import threading

import numpy as np
import torch

from tunnelmap.jit.driver import LoadedKernel, on_chip_bytes
from tunnelmap.jit.targets import ptx
from tunnelmap.training.codegen.kernel import kernel_code
from tunnelmap.training.codegen.pack import Pack
from tunnelmap.training.codegen.passes import Body
from tunnelmap.training.engines.choice import estimated_seconds
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.optimisers import Rule
from tunnelmap.training.settings import Cell, Member

# The estimate is for an H100. A card that is thirty times slower stays under a display's limit of 2 s.
_LAUNCH_SECONDS = 0.02
_LEAST_WARPS = 256
# Several threads may train at once, but only one may trace or compile.
_TRACING = threading.Lock()


def train(ensemble: Ensemble, epochs: range, device: str, least_words: int = 0) -> None:
    """A network works on the chip if it fits there, and else in the card's main memory.

    It takes `least_words` of that memory even if it needs fewer, so a small one can try a large one's path.
    """
    cell, count = ensemble.cell, len(ensemble)
    with _TRACING:
        pack = Pack(ensemble, epochs, recomputes=True)
    # The driver's calls need the context that PyTorch makes current at a thread's first copy to the card.
    table, rows, lanes = (torch.from_numpy(x).to(device) for x in (pack.table, *pack.data(np.arange(count))))
    size = max(_words(pack), least_words)
    on_chip = 4 * size <= on_chip_bytes()
    pitch, shared_bytes = (len(pack.state), 4 * size) if on_chip else (size, 0)
    slots = torch.zeros((count, pitch), dtype=torch.float32, device=device)
    state = slots[:, : len(pack.state)]
    state.copy_(torch.from_numpy(pack.state.T))
    with _TRACING:
        kernel = loaded(pack.plan.bodies, pack.rule, cell.data.dim, on_chip, slots.device)
    stream = torch.cuda.current_stream(device).cuda_stream
    each = estimated_seconds(cell, "cuda", True) / max(1, cell.train.epochs)
    launches = -(-count // max(_LEAST_WARPS, int(_LAUNCH_SECONDS / max(each, 1e-12))))
    for own, own_lanes in zip(slots.chunk(launches), lanes.chunk(launches), strict=True):
        addresses = [x.data_ptr() for x in (own, table, rows, own_lanes)]
        for epoch in epochs:
            kernel.launch([*addresses, pitch, epoch, epoch + 1], len(own), shared_bytes, stream)
    pack.state[:] = state.cpu().numpy().T
    pack.store()


def words_needed(shape: Cell) -> int:
    """The memory that one network of this shape works in."""
    with _TRACING:
        return _words(Pack(Ensemble([Member(shape, 0)]), range(0), recomputes=True))


def _words(pack: Pack) -> int:
    return pack.header.slots + (pack.header.points if pack.plan.scoring else pack.header.train_size)


@functools.cache
def loaded(
    bodies: tuple[Body, ...], rule: Rule, dim: int, on_chip: bool, device: torch.device
) -> LoadedKernel:
    major, minor = torch.cuda.get_device_capability(device)
    return LoadedKernel(ptx("training", kernel_code(bodies, rule, dim, 1, on_chip), 10 * major + minor))
