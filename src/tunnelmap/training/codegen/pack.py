"""The memory that the kernel works in, for the CPU and the GPU alike. A slot has a number for each lane."""

from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunnelmap.training.codegen import gather
from tunnelmap.training.codegen.passes import Pass
from tunnelmap.training.codegen.plan import plan_of
from tunnelmap.training.ensemble import Ensemble

# An ensemble's tensors of these names lie at the start of the memory, in this order.
STATE = ("weights", "eps", "delta", "lr", "first_moments", "second_moments", "best_weights", "best_score")


class Header(NamedTuple):
    """The first words of the table that steers the kernel.

    From `lr` to `streams` they are slots. From `step` to `scoring` to `end` the table lists passes, each as
    the number of its body, whether it runs backward, the length of its row, and the row.
    """

    lr: int
    first_moments: int
    second_moments: int
    best_weights: int
    best_score: int
    results: int
    seed: int
    streams: int
    stream_length: int
    slots: int
    size: int
    trainable: int
    train_size: int
    points: int
    points_per_epoch: int
    batch_size: int
    steps_per_epoch: int
    adam: int
    step: int
    scoring: int
    end: int


class Data(NamedTuple):
    """`rows` holds each distinct seed's points, flat. `lanes` has where a lane's start, and its order key.

    The `places` say, for each lane, where its points are in `rows`, in the order of the epoch.
    """

    rows: NDArray[np.float32]
    lanes: NDArray[np.int64]
    places: NDArray[np.int32]


class Pack:
    """`table` is the same for all lanes, and `state` (slots, networks) is what their first slots hold."""

    def __init__(self, ensemble: Ensemble) -> None:
        cell, self._ensemble = ensemble.shape, ensemble
        self.plan = plan = plan_of(cell)
        parts = [_as_rows(getattr(ensemble, name)) for name in STATE]
        results = np.vstack([parts[0], parts[1] * 0])
        results[: cell.trainable] = 0
        with np.errstate(over="ignore"):
            constants = np.array(plan.constants, np.float32)[:, None].repeat(len(ensemble), axis=1)
        self.state = np.vstack([*parts, results, constants])
        lengths = [*map(len, parts), len(results), len(constants), plan.kept, 1]
        names = (*STATE, "result", "constant", "kept", "seed", "stream")
        self._starts = starts = dict(zip(names, accumulate(lengths, initial=0), strict=True))
        # An odd length keeps a point's streams in different sets of the cache.
        self._stream_length = cell.batch_size + 5 | 1
        step, scoring = self._words(plan.step), self._words(plan.scoring)
        first = len(Header._fields)
        self.header = Header(
            **{name: starts[name] for name in Header._fields if name in starts},
            results=starts["result"],
            streams=starts["stream"],
            stream_length=self._stream_length,
            slots=starts["stream"] + plan.streams * self._stream_length,
            size=cell.size,
            trainable=cell.trainable,
            train_size=cell.data.train_size,
            points=ensemble.rows.shape[1],
            points_per_epoch=cell.points_per_epoch,
            batch_size=cell.batch_size,
            steps_per_epoch=-(-cell.points_per_epoch // cell.batch_size),
            adam=cell.train.optimizer == "adam",
            step=first,
            scoring=first + len(step),
            end=first + len(step) + len(scoring),
        )
        self.table = np.array([*self.header, *step, *scoring], np.int32)

    def _words(self, passes: list[Pass]) -> list[int]:
        """Passes alternate in direction, so each starts on what the last one left in the nearest cache."""
        words, numbers = [], {body: number for number, body in enumerate(self.plan.bodies)}
        for rank, (body, row) in enumerate(passes):
            words += [numbers[body], 1 - rank % 2, len(row)]
            words += [
                self._starts.get(kind, 0) + k * (self._stream_length if kind == "stream" else 1)
                for kind, k in row
            ]
        return words

    def data(self, chosen: NDArray[np.int64]) -> Data:
        """For one lane to each of the chosen networks. Lanes with one seed share its points."""
        distinct, sources = np.unique(self._ensemble.sources[chosen], return_inverse=True)
        rows = self._ensemble.rows[distinct]
        _, count, columns = rows.shape
        firsts = sources * count * columns
        return Data(
            rows=np.pad(rows.ravel(), (0, gather.SLACK)),
            lanes=np.column_stack([firsts, self._ensemble.order_keys[chosen]]),
            places=(firsts[:, None] + columns * np.arange(count)).astype(np.int32),
        )

    def store(self) -> None:
        """Copies `state` back into the ensemble."""
        for name in STATE:
            tensor, start = getattr(self._ensemble, name).detach(), self._starts[name]
            values = self.state[start : start + tensor.numel() // len(self._ensemble)]
            tensor.copy_(tensor.new_tensor(values).view(tensor.shape))


def _as_rows(tensor: Any) -> NDArray[np.float32]:
    return np.atleast_2d(tensor.detach().cpu().numpy())
