"""Moves one point of each lane's own data into the lanes."""

from collections.abc import Sequence
from dataclasses import replace

from llvmlite import ir

from tunnelmap.jit.code import FLOAT32, INT32, Memory, vector
from tunnelmap.jit.lanes import Lanes

# So many entries beyond a row may be read.
SLACK = 3


def gather(rows: Sequence[Memory], columns: int) -> list[Lanes]:
    """The first entries of one row for each lane, as a vector for each column.

    Four entries a lane in one load, then 4 × 4 transposes, is under half the work of moving them singly.
    """
    if len(rows) == 1:
        return [rows[0][column] for column in range(columns)]

    def mixed(x: Lanes, y: Lanes, pattern: tuple[int, ...]) -> Lanes:
        """Within each group of four lanes, where 0 to 3 are x's and 4 to 7 are y's."""
        return _shuffled(
            x, y, [at + k % 4 + k // 4 * len(rows) for at in range(0, len(rows), 4) for k in pattern]
        )

    found = []
    for offset in range(0, columns, 4):
        loads = [replace(row, kind=vector(FLOAT32, 4))[offset] for row in rows]
        a, b, c, d = (_joined(loads[k::4]) for k in range(4))
        for pairs in ((0, 4, 1, 5), (2, 6, 3, 7)):
            upper, lower = mixed(a, b, pairs), mixed(c, d, pairs)
            found += [mixed(upper, lower, (0, 1, 4, 5)), mixed(upper, lower, (2, 3, 6, 7))]
    return found[:columns]


def _joined(parts: list[Lanes]) -> Lanes:
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return _shuffled(_joined(parts[:half]), _joined(parts[half:]), list(range(4 * len(parts))))


def _shuffled(x: Lanes, y: Lanes, order: list[int]) -> Lanes:
    return x.holding(x.builder.shuffle_vector(x.raw, y.raw, ir.VectorType(INT32, len(order))(order)))
