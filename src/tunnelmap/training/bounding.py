"""`train.weight_bound`: a block's W that is larger than the bound is scaled down to it."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunnelmap.arrays import Floats
from tunnelmap.jit.code import Code, Memory
from tunnelmap.jit.lanes import Lanes, at_least, at_most, sqrt
from tunnelmap.models.weights import block_matrices
from tunnelmap.training.settings import Cell

# W is aimed this much below the bound, which covers the error of its norm in float32.
_MARGIN = 1 - 2.0**-17
# They leave a relative error of under n / 2^22 in the square of an n × n matrix's norm.
_SQUARINGS = 21
_TINY = 1e-30


def limit_of(cell: Cell) -> float:
    """The greatest spectral norm of a stored W, which the forward pass multiplies by `scale_blocks`."""
    return _MARGIN * cell.train.weight_bound / cell.model.scale_blocks


def matrices_of(cell: Cell) -> NDArray[np.int64]:
    """Where the entries of the bounded matrices lie in the stored vector, as (blocks, rows, columns)."""
    if cell.train.weight_bound == math.inf:
        return np.zeros((0, 0, 0), np.int64)
    return block_matrices(cell.model.shape, cell.data.dim)


def bounded(cell: Cell, flat: NDArray[np.float32]) -> NDArray[np.float32]:
    """A network's weights within the cell's bound, as training starts from them."""
    places = matrices_of(cell)
    if not len(places):
        return flat
    result = flat.copy()
    result[places] *= shrinking(_norms(flat[places].astype(float)), limit_of(cell))[:, None, None]
    return result


def shrinking(norms: Any, limit: Any) -> Any:
    """The factor that brings matrices of these spectral norms within the limit, in NumPy or in PyTorch."""
    return (limit / norms.clip(min=_TINY)).clip(max=1)


def _norms(matrices: Floats) -> Floats:
    """The spectral norms as `_largest_eigenvalue` finds them. LAPACK's last bits depend on the processor."""

    def gram_of(each: Floats) -> Any:
        return sum(row[:, :, None] * row[:, None, :] for row in each.swapaxes(0, 1))

    def of_trace_one(each: Floats) -> Any:
        return each / np.trace(each, axis1=1, axis2=2).clip(min=_TINY)[:, None, None]

    gram = gram_of(np.nan_to_num(matrices))
    power = of_trace_one(gram)
    for _ in range(_SQUARINGS):
        power = of_trace_one(gram_of(power))
    return np.asarray(np.sqrt((power * gram).sum(axis=(1, 2))))


def write_bounding(code: Code, matrix: Memory, shape: tuple[int, ...], limit: Lanes) -> None:
    """Writes the `shrinking` of a matrix, stored row by row, for a kernel, which can call no library."""
    rows, columns = shape
    entries = np.array([matrix[k] for k in range(rows * columns)], object).reshape(shape)
    tall = entries if rows >= columns else entries.T
    factor = at_most(limit / at_least(sqrt(_largest_eigenvalue(code, _gram(tall))), _TINY), 1.0)
    for k, entry in enumerate(entries.flat):
        matrix[k] = factor * entry


def _gram(matrix: Any) -> Any:
    size = matrix.shape[1]
    product = np.empty((size, size), object)
    for i, j in zip(*np.triu_indices(size), strict=True):
        product[i, j] = product[j, i] = (matrix[:, i] * matrix[:, j]).sum()
    return product


def _largest_eigenvalue(code: Code, gram: Any) -> Lanes:
    """Repeated squaring leaves the projection onto the leading eigenvectors, over their number."""
    if len(gram) == 2:
        half_gap = (gram[0, 0] - gram[1, 1]) * 0.5
        return (gram[0, 0] + gram[1, 1]) * 0.5 + sqrt(half_gap * half_gap + gram[0, 1] * gram[0, 1])  # type: ignore[no-any-return]

    def of_trace_one(matrix: Any) -> list[Lanes]:
        scale = 1.0 / at_least(matrix.diagonal().sum(), _TINY)
        return [entry * scale for entry in matrix.flat]

    power = [code.variable(entry) for entry in of_trace_one(gram)]
    with code.loop(0, _SQUARINGS):
        square = _gram(np.array([each.now() for each in power], object).reshape(gram.shape))
        for each, entry in zip(power, of_trace_one(square), strict=True):
            each.set(entry)
    return (np.array([each.now() for each in power], object) * gram.ravel()).sum()  # type: ignore[no-any-return]
