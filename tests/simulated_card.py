"""Runs the `cuda` engine's source in Numba's simulator. It needs a process with NUMBA_DISABLE_JIT=1."""

import numpy as np
from numba import cuda
from reference import assert_matches_reference, members

from tunnelmap.jit.threads import WARP, ThreadArray, ThreadSlots
from tunnelmap.training.engines import cuda as engine


class Pointer:
    def __init__(self, array):
        self.array = array

    def __getitem__(self, index):
        return np.array(self.array[index])

    def __setitem__(self, index, value):
        assert index >= 0
        self.array[index] = np.reshape(value, self.array.shape[1:]) if np.size(value) == 1 else value

    def __add__(self, offset):
        return Pointer(self.array[offset:])


def own(value, warp, thread):
    if isinstance(value, tuple):
        return type(value)(*(own(part, warp, thread) for part in value))
    if isinstance(value, ThreadSlots):
        return Pointer(value.array.numpy()[..., warp, thread])
    return value.array[warp, thread].numpy() if isinstance(value, ThreadArray) else value


def launch(pack, data, epochs):
    """The spare threads are left out, as each takes a second."""

    @cuda.jit
    def kernel(first, end):
        warp, thread = divmod(cuda.grid(1), WARP)
        with np.errstate(over="ignore"):
            engine.SOURCE(own(pack, warp, thread), own(data, warp, thread), first, end)

    kernel[1, len(members())](epochs.start, epochs.stop)


if __name__ == "__main__":
    assert cuda.simulator
    engine.launch = launch
    small = {"depth": 2, "train_size": 40, "batch_size": 16}
    for options in (
        {"protocol": "rollback", "data": {"name": "xor"}},
        {"batch_norm": False, "model": {"activation": "softplus"}},
        {"model": {"block": "canonical", "inner_width": 3, "activation": "leaky_relu", "input_layer": False}},
        {
            "width": 1,
            "optimizer": "sgd",
            "data": {"name": "parabola", "dim": 1},
            "model": {"activation": "sigmoid"},
        },
    ):
        assert_matches_reference("cuda", members(**small, **options))
        print("agrees")
