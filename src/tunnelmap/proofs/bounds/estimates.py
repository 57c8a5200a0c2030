"""A graph's float64 values at many points, about three times as fast as NumPy gives them. They prove nothing.

The kernel interprets the same steps as that in `affine`, with one number in place of each enclosure. So a
function errs by about 10⁻¹⁶ even where it is far smaller, and a maximum by that share of its larger operand.
"""

import functools
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from tunnelmap.arrays import Floats
from tunnelmap.graph import operations
from tunnelmap.graph.graph import Graph
from tunnelmap.jit.code import ENTRY, FLOAT64, INT32, Code, Memory, vector
from tunnelmap.jit.lanes import Lanes, address_of, aligned_zeros, where
from tunnelmap.jit.targets import HostKernel
from tunnelmap.proofs.bounds.affine import ENCLOSURES, KINDS, ROW, Source, Step
from tunnelmap.proofs.bounds.program import program_of

_LANES = vector(FLOAT64, ROW)
# A value without a form has this many slots, and each holds a row of points here.
_ROWS = 4
_ALL_ROWS = vector(FLOAT64, ROW * _ROWS)
# An enclosure stands for its middle if it is no wider than this, as a share of 1 plus its size.
_SHARP = 2.0**-36
# These need no remainder to tell where they are defined, and it is most of the work of an enclosure.
_DEFINED_EVERYWHERE = ("tanh", "sigmoid")


@np.errstate(all="ignore")
def estimates(graph: Graph, weights: Floats, points: Floats) -> Floats:
    """The outputs (networks, outputs, N), for weights (networks, size) and points ([networks,] N, dim)."""
    program, (count, dim) = program_of(graph, with_forms=0), points.shape[-2:]
    padded = count + -count % (ROW * _ROWS)
    # A last row of ones is the input with the number −1.
    columns = np.ones((*points.shape[:-2], dim + 1, padded))
    columns[..., :dim, :count] = points.swapaxes(-1, -2)
    columns[..., :dim, count:] = columns[..., :dim, :1]
    middles, radii = np.moveaxis(program.coefficients(weights), -1, 0)
    factors = np.ascontiguousarray(np.where(radii <= _SHARP * (1 + abs(middles)), middles, np.nan))
    scratch = aligned_zeros((program.slots, ROW), float)
    results = np.empty((len(weights), program.outputs, padded))
    words, *arrays = map(address_of, (program.words, scratch, factors, columns, results))
    pitches = factors.strides[0], columns.strides[0] * (points.ndim > 2), results.strides[0]
    for index in range(len(weights)):
        own = (start + index * pitch for start, pitch in zip(arrays[1:], pitches, strict=True))
        _kernel()(words, len(program.words), arrays[0], *own, dim, padded // ROW)
    results = results[..., :count]
    # Beside a jump, or where something is undefined or overflows, the enclosures tell too little.
    for index in np.flatnonzero(~np.isfinite(results.sum(axis=(1, 2)))).tolist():
        results[index] = graph.values(points[index] if points.ndim > 2 else points, weights[index])
    return results


@functools.cache
def _kernel() -> HostKernel:
    return HostKernel("estimates", _code, (Path(__file__).parent, Path(operations.__file__).parent))


def _code() -> Code:
    code = Code()
    with code.function(ENTRY, 8) as (program, size, scratch, factors, columns, results, dim, rows):
        slots = code.memory(scratch, _LANES)
        with code.loop(0, rows, _ROWS) as row, code.loop(0, size, len(Step._fields)) as place:
            head = code.memory(program, INT32) + place
            step = Step(*(head[k] for k in range(len(Step._fields))))  # type: ignore[arg-type]
            target, sources = slots + step.slot, head + len(Step._fields)
            number, first = sources[0], slots + sources[1]
            for kind in (KINDS[case] for case in code.cases(head[0], len(KINDS))):
                if kind == "input":
                    column = code.memory(columns, _LANES) + (where(number < 0, dim, number) * rows + row)
                    _store(target, [column[k] for k in range(_ROWS)])
                elif kind == "output":
                    output = code.memory(results, _LANES) + (number * rows + row)
                    _store(output, [first[k] for k in range(_ROWS)])
                elif kind == "linear":
                    _store(target, _sums(slots, sources, step.operands, code.memory(factors, FLOAT64)))
                elif kind == "product":
                    second = slots + sources[len(Source._fields) + 1]
                    _store(target, [first[k] * second[k] for k in range(_ROWS)])
                elif kind in _DEFINED_EVERYWHERE:
                    # All rows at once, since each step of a function has to wait for the last.
                    replace(target, kind=_ALL_ROWS)[0] = _function(kind, replace(first, kind=_ALL_ROWS)[0])
                elif kind in ENCLOSURES:
                    with code.loop(0, _ROWS) as k:
                        target[k] = _function(kind, first[k])
            place += step.operands * len(Source._fields)
    return code


def _store(target: Memory, rows: list[Lanes]) -> None:
    for index, row in enumerate(rows):
        target[index] = row


def _sums(slots: Memory, sources: Memory, count: Lanes | int, factors: Memory) -> list[Lanes]:
    code = slots.code
    sums = [code.variable(code.constant(_LANES, 0.0)) for _ in range(_ROWS)]
    with code.loop(0, count * len(Source._fields), len(Source._fields)) as place:
        factor, source = factors[sources[place]], slots + sources[place + 1]
        for index, total in enumerate(sums):
            total += source[index] * factor
    return [total.now() for total in sums]


def _function(kind: str, z: Lanes) -> Lanes:
    """The middle of its enclosure at the point, or NaN where that is wide or undefined."""
    least, greatest, _, _, remainder = ENCLOSURES[kind](z, z)
    middle = (least + greatest) * 0.5
    if kind in _DEFINED_EVERYWHERE:
        return middle
    is_sharp = (greatest - least <= (abs(middle) + 1.0) * _SHARP) & (remainder < math.inf)
    return where(is_sharp, middle, math.nan)
