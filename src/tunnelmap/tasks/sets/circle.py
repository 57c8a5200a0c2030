"""The paper's Circle: a disc inside a ring, on the paper's domain."""

from tunnelmap.tasks.sets.ball import Ball
from tunnelmap.tasks.settings import DataSettings


class Circle(Ball):
    dim = 2
    reads = ("noise", "gap")

    def box(self, data: DataSettings) -> float:
        return 2.5


DATA_SET = Circle()
