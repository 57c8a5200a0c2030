"""Writes the kernel: whole epochs of forward pass, backward pass and optimiser, one network in each lane."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from types import SimpleNamespace

import numpy as np

from tunnelmap.jit.code import ENTRY, FLOAT32, INT32, INT64, Code, Memory, vector
from tunnelmap.jit.lanes import Lanes, at_most, sqrt, where
from tunnelmap.training.bounding import write_bounding
from tunnelmap.training.codegen.bodies import BodyWriter
from tunnelmap.training.codegen.gather import gather
from tunnelmap.training.codegen.pack import Header
from tunnelmap.training.codegen.passes import Body
from tunnelmap.training.optimisers import Rates, Rule, Step, Update, clipping
from tunnelmap.training.order import Shuffled, mixed, shuffle, shuffle_in_a_warp

_WORST_SCORE = float(np.finfo(np.float32).min)
_SHUFFLED_TOGETHER = 4
_MATHS = SimpleNamespace(sqrt=sqrt, at_most=at_most)


def kernel_code(bodies: tuple[Body, ...], rule: Rule, dim: int, lanes: int, on_chip: bool = False) -> Code:
    """It takes the addresses of a `Pack`'s slots, table, `Data` and places, and a first and an end epoch.

    One lane stands for a GPU, where a warp trains one network and its threads share out the batch. In place
    of the places it takes the number of slots that each network has in the card's memory. A kernel that works
    `on_chip` has only its state there. Either way its places follow its slots.
    """
    return _KernelWriter(bodies, rule, dim + 1, lanes, on_chip).code


class _KernelWriter:
    def __init__(self, bodies: tuple[Body, ...], rule: Rule, columns: int, lanes: int, on_chip: bool) -> None:
        self.code = code = Code(on_gpu=lanes == 1)
        self._rule, self._columns, self._lanes, self._on_chip = rule, columns, lanes, on_chip
        for number, body in enumerate(bodies):
            with code.function(f"body_{number}", 4) as (memory, words, count, seed):
                row = code.memory(words, INT32)
                BodyWriter(code, body, self._slots_at(memory), row + 3, count, seed).write(row[1])
        with code.function("batch", 8) as words:
            self._batch(len(bodies), *words)
        with code.function(ENTRY, 7) as words:
            self._at = self._header(words[1])
            (self._epochs_of_a_warp if code.on_gpu else self._epochs)(*words)

    def _slots_at(self, address: Lanes) -> Memory:
        return self.code.memory(address, vector(FLOAT32, self._lanes), self._on_chip)

    def _places_at(self, address: Lanes) -> Memory:
        return self.code.memory(address, INT32, self._on_chip)

    def _header(self, table: Lanes) -> dict[str, Lanes]:
        return {name: self.code.memory(table, INT32)[index] for index, name in enumerate(Header._fields)}

    def _batch(self, bodies: int, *words: Lanes) -> None:
        """Gathers `count` points from `start` on, and runs the passes from `first` to `end` over them."""
        (memory, table, rows, places, start, count, first, end), code = words, self.code
        header, slots = self._header(table), self._slots_at(memory)
        with code.shared_loop(0, count) as point:
            own = (self._places_at(places)[header["points"] * k + start + point] for k in range(self._lanes))
            for column, values in enumerate(
                gather([code.memory(rows, FLOAT32) + x for x in own], self._columns)
            ):
                slots[header["streams"] + header["stream_length"] * column + point] = values
        code.synchronise()
        with code.loop(first, end, 3) as place:
            words_of_pass = code.memory(table, INT32) + place
            for number in code.cases(words_of_pass[0], bodies):
                code.call(f"body_{number}", [memory, table + 4 * place, count, header["seed"]])
            code.synchronise()
            place += words_of_pass[2]

    def _epochs_of_a_warp(self, *words: Lanes) -> None:
        (memory, table, rows, lanes, pitch, *epochs), code, at = words, self.code, self._at
        home, lanes = memory + 4 * pitch * code.warp(), lanes + 16 * code.warp()
        memory = code.shared_memory() if self._on_chip else home
        places = memory + 4 * at["slots"]

        def copy(source: Memory, target: Memory) -> None:
            if self._on_chip:
                code.synchronise()
                with code.shared_loop(0, pitch) as k:
                    target[k] = source[k]

        copy(code.memory(home, FLOAT32), self._slots_at(memory))
        with code.when(at["scoring"] < at["end"]), code.shared_loop(at["train_size"], at["points"]) as k:
            self._places_at(places)[k] = code.memory(lanes, INT64)[0] + k * self._columns
        self._epochs(memory, table, rows, lanes, places, *epochs)
        copy(self._slots_at(memory), code.memory(home, FLOAT32))

    def _epochs(self, *words: Lanes) -> None:
        (memory, table, rows, lanes, places, first_epoch, end_epoch), code, at = words, self.code, self._at
        self._slots, self._batch_words = self._slots_at(memory), [memory, table, rows, places]
        step = code.variable(first_epoch * at["steps_per_epoch"])
        with code.loop(first_epoch, end_epoch) as epoch:
            self._shuffle(code.memory(lanes, INT64), self._places_at(places), epoch)
            with self._batches(code.integer(0), at["points_per_epoch"], at["step"], at["scoring"]) as run:
                step += 1
                with code.loop(0, self._lanes) as lane:
                    seeds = Memory(code, (self._slots + at["seed"]).pointer, INT32, 4)
                    seeds[lane] = mixed(code.memory(lanes, INT64)[2 * lane + 1], -step)
                code.call("batch", run)
                row = step - 1 - at["first_epoch"] * at["steps_per_epoch"]
                steps = code.memory(table, FLOAT32) + at["steps"] + row * at["groups"] * len(Step._fields)
                self._optimise(steps, code.memory(table, INT32))
                if self._rule.bounded:
                    code.synchronise()
                    with code.shared_loop(at["end"], at["runs"]) as place:
                        matrix = self._slots + code.memory(table, INT32)[place]
                        write_bounding(code, matrix, self._rule.bounded, self._slots[at["limit"]])
            with code.when(at["scoring"] < at["end"]):
                self._keep_best()

    @contextmanager
    def _batches(self, start: Lanes, stop: Lanes, first: Lanes, end: Lanes) -> Iterator[list[Lanes]]:
        """Yields the words with which `batch` runs those passes on each batch of those points."""
        size = self._at["batch_size"]
        with self.code.loop(start, stop, size) as begin:
            yield [*self._batch_words, begin, at_most(stop - begin, size), first, end]

    def _shuffle(self, lanes: Memory, places: Memory, epoch: Lanes) -> None:
        code, at = self.code, self._at
        if code.on_gpu:
            shuffle_in_a_warp(Shuffled(places, lanes[1], lanes[0]), at["train_size"], epoch, self._columns)
            return
        together = _SHUFFLED_TOGETHER
        with code.loop(0, self._lanes // together) as group:
            own = (group * together + k for k in range(together))
            networks = [Shuffled(places + x * at["points"], lanes[2 * x + 1], lanes[2 * x]) for x in own]
            # Lanes with one seed have one order, which is quicker to copy.
            before = where(group > 0, group * together - 1, 0)
            is_repeat = reduce(
                Lanes.__and__, (lanes[2 * before].equals(x.first) for x in networks), group > 0
            )
            with code.when(is_repeat), code.loop(0, at["train_size"]) as index:
                place = places[before * at["points"] + index]
                for each in networks:
                    each.order[index] = place
            with code.when(is_repeat ^ 1):
                shuffle(networks, at["train_size"], epoch, self._columns)

    def _optimise(self, steps: Memory, table: Memory) -> None:
        """`steps` has this step's numbers for each group."""
        code, at, weights = self.code, self._at, self._slots
        results, firsts, seconds = (weights + at[x] for x in ("results", "first_moments", "second_moments"))
        rates, shrinking = Rates(*(weights[at["rates"] + k] for k in range(len(Rates._fields)))), None
        if self._rule.clips:
            total = code.variable(code.constant(weights.kind, 0.0))
            with code.loop(at["runs"], at["steps"], 3) as run, code.loop(table[run], table[run + 1]) as k:
                total += results[k] * results[k]
            shrinking = clipping(rates, _MATHS, total.now())
        with code.loop(at["runs"], at["steps"], 3) as run:
            numbers = steps + table[run + 2] * len(Step._fields)
            step = Step(*(rates.lr.like(numbers[k]) for k in range(len(Step._fields))))
            update = Update(self._rule, rates, step, _MATHS, shrinking)
            with code.shared_loop(table[run], table[run + 1]) as k:
                weights[k], firsts[k], seconds[k] = update(weights[k], results[k], firsts[k], seconds[k])
        with code.shared_loop(at["trainable"], at["size"]) as k:
            weights[k] = results[k]

    def _keep_best(self) -> None:
        code, at, weights = self.code, self._at, self._slots
        total, best = code.variable(code.constant(weights.kind, 0.0)), weights + at["best_weights"]
        with self._batches(at["train_size"], at["points"], at["scoring"], at["end"]) as run:
            code.call("batch", run)
            total += weights[at["results"] + at["size"]]
        # The first epoch is kept whatever its score, so that a network that diverged in it shows as such.
        score = where(total > _WORST_SCORE, total, _WORST_SCORE)
        improved = score > (best_score := weights[at["best_score"]])
        code.synchronise()
        weights[at["best_score"]] = where(improved, score, best_score)
        with code.shared_loop(0, at["size"]) as k:
            weights[k] = best[k] = where(improved, weights[k], best[k])
