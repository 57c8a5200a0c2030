"""Many networks of one shape, with all the state of their training, as stacked arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunnelmap.models.weights import initial_weights
from tunnelmap.training.bounding import bounded, limit_of
from tunnelmap.training.optimisers import rates_of
from tunnelmap.training.order import order_key
from tunnelmap.training.settings import Cell, Member

# The arrays that an engine reads and writes. A kernel has them at the start of its memory, in this order.
STATE = (
    "weights",
    "channels",
    "rates",
    "limit",
    "first_moments",
    "second_moments",
    "best_weights",
    "best_score",
)


class Ensemble:
    """The arrays of the `STATE` are float32, with a column for each network. `channels` are ε and δ.

    `limit` is the greatest spectral norm that a stored W may have.

    `rows` (seeds, points, columns) has each seed's training and then test points, and `sources` says
    which are a network's. A member starts from its own weights if it has any, and else from its seed's.
    """

    def __init__(self, members: Sequence[Member]) -> None:
        self.cell = members[0].cell.shape
        if any(cell.shape != self.cell for cell in {member.cell for member in members}):
            raise ValueError("the networks of an ensemble must have the same shape")
        if any(cell.train.origin and start is None for cell, _, start in members):
            raise ValueError("a cell with an origin needs the weights that it starts from")
        seeds, self.sources = np.unique([member.seed for member in members], return_inverse=True)
        self.rows = np.stack([np.concatenate(self.cell.task.draw(seed)) for seed in seeds.tolist()])
        self.members = tuple(members)
        # The torch engine's, for a model that needs one for each network.
        self.own_modules: list[Any] = []
        # The networks whose own loss uses something that training changed, and that is not stored.
        self.without_a_loss: set[int] = set()
        self.order_keys = np.array([order_key(seed) for seed in seeds.tolist()], np.int64)[self.sources]
        self.weights = _columns(list(map(starting_weights_of, members)))
        self.limit = _columns([[limit_of(member.cell)] for member in members])
        self.channels = _columns([[x.model.eps, x.model.delta] for x, _, _ in members])
        self.rates = _columns([rates_of(member.cell) for member in members])
        self.first_moments = np.zeros((self.cell.trainable, len(members)), np.float32)
        self.second_moments = self.first_moments.copy()
        # The torch engine's: in how many steps each weight got no gradient.
        self.skipped = np.zeros_like(self.first_moments)
        # The weights (networks, size) at each tracked epoch.
        self.snapshots: dict[int, NDArray[np.float32]] = {}
        self.best_weights = self.weights.copy()
        self.best_score = np.full((1, len(members)), -np.inf, np.float32)

    def __len__(self) -> int:
        return len(self.members)


def starting_weights_of(member: Member) -> NDArray[np.float32]:
    cell, seed, start = member
    built = None
    if cell.model.path:
        from tunnelmap.models.building import build
        from tunnelmap.training.own.seeds import check_seed

        check_seed(cell, seed, built := build(cell.model, cell.data.dim, seed))
    return bounded(cell, initial_weights(cell.model, cell.data.dim, seed, built) if start is None else start)


def starts_alike(cell: Cell, row: Mapping[str, Any]) -> bool:
    """Whether the cell gives a stored row's seed the start that the row has. An origin's is not compared."""
    if cell.train.origin:
        return True
    start = starting_weights_of(Member(cell, row["seed"]))
    return bool(np.allclose(start, row["initial_weights"], rtol=1e-4, atol=1e-6, equal_nan=True))


@np.errstate(over="ignore")
def _columns(rows: list[Any]) -> NDArray[np.float32]:
    return np.array(rows, np.float32).T.copy()
