"""The memory that the kernel works in, for the CPU and the GPU alike. A slot has a number for each lane."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunnelmap.training.bounding import matrices_of
from tunnelmap.training.codegen import gather
from tunnelmap.training.codegen.passes import Pass
from tunnelmap.training.codegen.plan import plan_of
from tunnelmap.training.ensemble import STATE, Ensemble
from tunnelmap.training.optimisers import Rule, runs_of, steps_in


class Header(NamedTuple):
    """The first words of the table that steers the kernel.

    From `rates` to `streams` they are slots. From `step` to `scoring` to `end` the table lists passes, each
    as the number of its body, whether it runs backward, the length of its row, and the row. Then come the
    first slots of the bounded matrices, at `runs` the three words of each run of updated weights, and at
    `steps` the floats of each `Step` for each of the `groups`, from the start of `first_epoch` on.
    """

    rates: int
    limit: int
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
    first_epoch: int
    step: int
    scoring: int
    end: int
    runs: int
    steps: int
    groups: int


class Data(NamedTuple):
    """`rows` holds each distinct seed's points, flat. `lanes` has where a lane's start, and its order key."""

    rows: NDArray[np.float32]
    lanes: NDArray[np.int64]


class Pack:
    """`table` is the same for all lanes, and `state` (slots, networks) is what their first slots hold."""

    def __init__(self, ensemble: Ensemble, epochs: range, recomputes: bool = False) -> None:
        cell, self._ensemble = ensemble.cell, ensemble
        self.plan = plan = plan_of(cell, recomputes)
        self.rule = Rule.of(cell)
        parts = [getattr(ensemble, name) for name in STATE]
        results = np.pad(ensemble.weights, [(0, 1), (0, 0)])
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
        first, matrices = len(Header._fields), [int(each[0, 0]) for each in matrices_of(cell)]
        steps, runs = steps_in(cell, epochs).view(np.int32), np.ravel(runs_of(cell)).tolist()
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
            steps_per_epoch=cell.steps_per_epoch,
            first_epoch=epochs.start,
            step=first,
            scoring=first + len(step),
            end=first + len(step) + len(scoring),
            runs=first + len(step) + len(scoring) + len(matrices),
            steps=first + len(step) + len(scoring) + len(matrices) + len(runs),
            groups=steps.shape[1],
        )
        words = np.array([*self.header, *step, *scoring, *matrices, *runs], np.int32)
        self.table = np.concatenate([words, steps], axis=None, dtype=np.int32)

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
            rows=np.append(rows, np.zeros(gather.SLACK, np.float32)),
            lanes=np.column_stack([firsts, self._ensemble.order_keys[chosen]]),
        )

    def places(self, data: Data) -> NDArray[np.int32]:
        """For each lane, where its points are in the rows. The kernel puts them in the order of the epoch."""
        _, count, columns = self._ensemble.rows.shape
        return np.asarray(data.lanes[:, :1] + columns * np.arange(count), np.int32)

    def store(self) -> None:
        """Copies `state` back into the ensemble."""
        for name in STATE:
            array, start = getattr(self._ensemble, name), self._starts[name]
            array[:] = self.state[start : start + len(array)]
