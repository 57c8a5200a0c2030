"""The kernel that takes a question about a region through its floods, and narrows the barrier by many."""

import functools
import math
from enum import IntEnum

from tunnelmap.jit.lanes import Lanes, at_most, clipped, where
from tunnelmap.jit.targets import HostKernel
from tunnelmap.proofs.regions import barrier
from tunnelmap.proofs.regions.flood import SOURCES, Ending, FloodWriter

# Floods stop at this radius of a box, and then nothing is decided.
_LEAST_RADIUS = 2.0**-43


class Answer(IntEnum):
    """Of a question. One that is `UNREADY` goes on where it was, when the kernel is called again.

    While the barrier is narrowed, each answer leaves a next question `TO_ASK`, until it is `NARROW`.
    """

    OPEN, UNREADY, CLOSED, TUNNEL, UNDECIDED, TO_ASK, NARROW = range(7)


@functools.cache
def asking(dim: int) -> HostKernel:
    """Takes the address of a `Flood`."""
    return HostKernel(f"ask-{dim}", lambda: _Asker.written(dim, "ask", 1), SOURCES)


class _Asker(FloodWriter):
    def ask(self) -> None:
        """A hopeful flood that is blocked proves a closed region, and a wary one that gets through a tunnel.

        If neither does, both try again with boxes half as wide. Both ends give the same answer, but one may
        need far fewer boxes for it. So they take turns, which grow twice as long once each has had one.
        """
        code, at = self.code, self.at
        with code.repeat(lambda: self._is(Answer.OPEN) | self._is(Answer.TO_ASK)):
            with code.when(self._is(Answer.TO_ASK)):
                self._pose(barrier.next_question(at["low"], at["high"], at["tolerance"]))
            at["limit"].set(at_most(at["count"] + (at["first_turn"] << (at["turns"] >> 1)), at["budget"]))
            is_unready = (at["limit"] > at["capacity"]) | (at["least_radius"] < at["ready_radius"])
            self._answer(Answer.UNREADY, is_unready & self._is(Answer.OPEN))
            with code.when(self._is(Answer.OPEN)):
                self.flood()
                self._conclude()
                self._narrow()

    def _pose(self, question: barrier.Question) -> None:
        at = self.at
        at["inner_below"].set(question.inner_below)
        at["outer_from"].set(question.outer_from)
        at["is_hopeful"].set(1)
        at["turns"].set(0)
        # Whoever gets the boxes ready for one question must do so again for the next.
        at["ready_radius"].set(where(at["ready_radius"] > 0.0, math.inf, at["ready_radius"]))
        at["answer"].set(Answer.NARROW.value)
        self._answer(Answer.OPEN, question.is_needed)

    def _narrow(self) -> None:
        """Sampled heights may contradict each other, so they are kept within the bounds."""
        at = self.at
        for end, answer in (("low", Answer.CLOSED), ("high", Answer.TUNNEL)):
            with self.code.when(self._is(answer) & (at["is_narrowing"] > 0)):
                at[end].set(clipped(at["height"], at["low"], at["high"]))
                at["answer"].set(Answer.TO_ASK.value)

    def _conclude(self) -> None:
        at, is_wary = self.at, self.is_hopeful ^ 1
        is_blocked, is_through, is_full = (at["ending"].equals(each.value) for each in Ending)
        self._answer(Answer.CLOSED, self.is_hopeful & is_blocked)
        self._answer(Answer.TUNNEL, is_wary & is_through)
        self._answer(Answer.UNDECIDED, is_full & at["limit"].equals(at["budget"]))
        self._answer(Answer.UNDECIDED, is_wary & is_blocked & (at["least_radius"] <= _LEAST_RADIUS))
        with self.code.when(self._is(Answer.OPEN)):
            at["from_anchor"].set(at["from_anchor"] ^ where(is_full, at["is_hopeful"] + 1, 0))
            at["turns"].set(where(is_full, at["turns"] + 1, 0))
            at["is_hopeful"].set(where(is_full, at["is_hopeful"], 1 - at["is_hopeful"]))
            at["least_radius"].set(where(is_wary & is_blocked, at["least_radius"] * 0.5, at["least_radius"]))

    def _answer(self, answer: Answer, condition: Lanes) -> None:
        self.at["answer"].set(where(condition, answer.value, self.at["answer"]))

    def _is(self, answer: Answer) -> Lanes:
        found: Lanes = self.at["answer"].equals(answer.value)
        return found
