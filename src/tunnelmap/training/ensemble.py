"""Many networks of one shape, with all the state of their training, as stacked tensors."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from tunnelmap.networks.weights import initial_weights
from tunnelmap.training.order import order_key
from tunnelmap.training.settings import Member


class Ensemble(nn.Module):
    """The networks run along the last axis of the weights, and the first axis of the data."""

    first_moments: Tensor
    second_moments: Tensor
    best_weights: Tensor
    best_score: Tensor
    eps: Tensor
    delta: Tensor
    lr: Tensor
    train_rows: Tensor
    test_rows: Tensor

    def __init__(self, members: Sequence[Member]) -> None:
        super().__init__()
        self.shape = members[0].cell.shape
        if any(cell.shape != self.shape for cell in {member.cell for member in members}):
            raise ValueError("the networks of an ensemble must have the same shape")
        weights = np.stack(
            [initial_weights(cell.model, cell.data.dim, seed) for cell, seed in members], axis=1
        )
        seeds = {member.seed for member in members}
        samples = {seed: self.shape.data.draw(seed) for seed in seeds}
        keys = {seed: order_key(seed) for seed in seeds}
        self.order_keys = np.array([keys[seed] for _, seed in members], np.int64)
        self.weights = nn.Parameter(torch.from_numpy(weights))
        moments = (self.shape.layout.trainable, len(members))
        buffers: dict[str, ArrayLike] = {
            "first_moments": np.zeros(moments),
            "second_moments": np.zeros(moments),
            "best_weights": weights,
            "best_score": np.full(len(members), -np.inf),
            "eps": [cell.model.eps for cell, _ in members],
            "delta": [cell.model.delta for cell, _ in members],
            "lr": [cell.train.lr for cell, _ in members],
            "train_rows": [samples[seed].train for _, seed in members],
            "test_rows": [samples[seed].test for _, seed in members],
        }
        for name, values in buffers.items():
            self.register_buffer(name, torch.from_numpy(np.array(values, np.float32)))

    def __len__(self) -> int:
        return len(self.order_keys)
