"""Many networks of one shape, with all the state of their training, as stacked tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from tunnelmap.models.weights import initial_weights
from tunnelmap.training.order import order_key
from tunnelmap.training.settings import Member


class Ensemble(nn.Module):
    """The networks run along the last axis of the tensors.

    `rows` (seeds, points, columns) has each seed's training and then test points, and `sources` says
    which are a network's. They stay on the CPU, as each engine lays them out in its own way.
    """

    first_moments: Tensor
    second_moments: Tensor
    best_weights: Tensor
    best_score: Tensor
    eps: Tensor
    delta: Tensor
    lr: Tensor

    def __init__(self, members: Sequence[Member]) -> None:
        super().__init__()
        self.shape = members[0].cell.shape
        if any(cell.shape != self.shape for cell in {member.cell for member in members}):
            raise ValueError("the networks of an ensemble must have the same shape")
        weights = np.stack(
            [initial_weights(cell.model, cell.data.dim, seed) for cell, seed in members], axis=1
        )
        seeds, self.sources = np.unique([seed for _, seed in members], return_inverse=True)
        self.rows = np.stack([np.concatenate(self.shape.data.draw(seed)) for seed in seeds.tolist()])
        self.members = tuple(members)
        # The torch engine's, for a model that needs one for each network.
        self.own_modules: list[Any] = []
        self.order_keys = np.array([order_key(seed) for seed in seeds.tolist()], np.int64)[self.sources]
        self.weights = nn.Parameter(torch.from_numpy(weights))
        moments = (self.shape.trainable, len(members))
        buffers: dict[str, ArrayLike] = {
            "first_moments": np.zeros(moments),
            "second_moments": np.zeros(moments),
            "best_weights": weights,
            "best_score": np.full(len(members), -np.inf),
            "eps": [cell.model.eps for cell, _ in members],
            "delta": [cell.model.delta for cell, _ in members],
            "lr": [cell.train.lr for cell, _ in members],
        }
        for name, values in buffers.items():
            self.register_buffer(name, torch.from_numpy(np.array(values, np.float32)))

    def __len__(self) -> int:
        return len(self.order_keys)
