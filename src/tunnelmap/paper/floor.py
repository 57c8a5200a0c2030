"""Builds networks of width 2 with ReLU and floor, for functions of one or two variables."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tunnelmap.analysis.figures import style
from tunnelmap.paper.result import Experiment, Materials, Result, claim, order

_CELLS = (4, 8, 16, 32)


class Layer(NamedTuple):
    """`activation` is "relu", "floor" or, for the output, ""."""

    w: Any
    b: Any
    activation: str


def build(function: Callable[[Any], Any], dim: int, cells: int) -> list[Layer]:
    """On the unit cube, with the function's value at the centre of each of `cells` per axis.

    A floor finds the cell, and its number k is handed on as relu(k − j) for j = 0, 1, …, while the other
    unit adds up the kinks of the broken line through the values. An offset keeps that sum positive.
    """
    # The far faces of the cube are cells of their own.
    centres = np.minimum((np.indices((cells + 1,) * dim).reshape(dim, -1).T + 0.5) / cells, 1)
    values = function(centres)
    slopes = np.diff(values)
    offset = 1 + abs(values).max() + len(values) * abs(slopes).max()
    number = np.array([(cells + 1) ** np.arange(dim)[::-1], np.zeros(dim)])
    return [
        Layer(cells * np.eye(2, dim), np.zeros(2), "floor"),
        Layer(number @ np.eye(dim, 2), np.array([0, values[0] + offset]), "relu"),
        *(
            Layer(np.array([[1, 0], [kink, 1]]), np.array([-1, 0]), "relu")
            for kink in np.diff(slopes, prepend=0)
        ),
        Layer(np.array([[0, 1]]), np.array([-offset]), ""),
    ]


def evaluate(layers: list[Layer], points: Any) -> Any:
    h = points.T
    for w, b, activation in layers:
        h = w @ h + b[:, None]
        h = np.floor(h) if activation == "floor" else np.maximum(h, 0) if activation else h
    return h[0]


def _target(x: Any) -> Any:
    return np.cos(6 * np.linalg.norm(x - 0.5, axis=-1))


def _result(_: Materials) -> Result:
    figure, axis = style.new_figure(12, 3.9), np.linspace(0, 1, 101)
    grids = {
        1: np.linspace(0, 1, 2001)[:, None],
        2: np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2),
    }
    line, square, errors = figure.subplots(1, 3)
    line.plot(grids[1], _target(grids[1]), color=style.ORANGE, label="function")
    layers = build(_target, 1, 16)
    line.plot(grids[1], evaluate(layers, grids[1]), color="black", lw=1, label="network")
    style.tidy(line, title=f"one variable, {len(layers)} layers", xlabel="x", ylabel="output")
    line.legend(frameon=False, loc="lower center")
    layers = build(_target, 2, 16)
    mesh = square.pcolormesh(axis, axis, evaluate(layers, grids[2]).reshape(len(axis), -1))
    figure.colorbar(mesh, label="output")
    square.set(title=f"two variables, {len(layers)} layers", xlabel="$x_1$", ylabel="$x_2$", aspect=1)
    orders = []
    for (dim, points), colour, marker in zip(grids.items(), style.colours(2), "os", strict=True):
        worst = [
            abs(evaluate(build(_target, dim, cells), points) - _target(points)).max() for cells in _CELLS
        ]
        orders.append(-order(_CELLS, worst))
        errors.plot(_CELLS, worst, marker=marker, color=colour, label=f"n = {dim}: order {orders[-1]:.2f}")
    style.tidy(errors, xscale="log", yscale="log", xlabel="cells per axis", ylabel="greatest error")
    errors.set_xticks(_CELLS, list(map(str, _CELLS)))
    errors.set_xticks([], minor=True)
    errors.legend(frameon=False)
    measured = f"the greatest error falls at order {orders[0]:.2f} for n = 1 and {orders[1]:.2f} for n = 2"
    found = claim(
        "ReLU and floor approximate uniformly at width max(n, m, 2)",
        "Slides, Cai's theorems",
        measured,
        min(orders) > 0.8,
    )
    return Result("Networks of width 2 for cos(6‖x − ½‖), built and not trained.", figure, [found])


EXPERIMENT = Experiment("floor", "ReLU and floor", _result)
