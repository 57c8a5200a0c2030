"""The slides on networks of one hidden layer."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tunnelmap.analysis.figures import style
from tunnelmap.paper.result import Experiment, Materials, Result, claim, order

Function = Callable[[Any], Any]

_X = np.linspace(-1, 1, 1001)
_WIDTHS = 2 ** np.arange(1, 8)
_SEEDS, _DEGREE = 16, 3
_LEFT = -3.0


def runge(x: Any) -> Any:
    return 1 / (1 + 25 * x**2)


def _fitted_error(features: Any) -> float:
    """The root mean square error of the best combination of the columns."""
    weights = np.linalg.lstsq(features, runge(_X), rcond=1e-10)[0]
    return float(np.sqrt(np.mean((features @ weights - runge(_X)) ** 2)))


def shallow_error(activation: Function, width: int, seed: int) -> float:
    """With random hidden units, and the output layer by least squares."""
    slopes, centres = np.random.default_rng(seed).uniform([1, -1], [8, 1], (width, 2)).T
    return _fitted_error(activation(slopes * (_X[:, None] - centres)))


def polynomial_floor(degree: int) -> float:
    """No sum of polynomial units of this degree can do better."""
    return _fitted_error(np.polynomial.legendre.legvander(_X, degree))


def _widths(_: Materials) -> Result:
    figure, floor, errors = style.new_figure(6.5, 4.3), polynomial_floor(_DEGREE), {}
    ax = figure.subplots()
    activations: dict[str, Function] = {
        "tanh": np.tanh,
        "ReLU": lambda z: np.maximum(z, 0),
        "z³": lambda z: z**_DEGREE,
    }
    for (name, activation), colour, marker in zip(activations.items(), style.colours(3), "os^", strict=True):
        errors[name] = np.array(
            [[shallow_error(activation, k, seed) for k in _WIDTHS.tolist()] for seed in range(_SEEDS)]
        )
        ax.fill_between(
            _WIDTHS, errors[name].min(axis=0), errors[name].max(axis=0), color=colour, alpha=0.15, lw=0
        )
        ax.plot(_WIDTHS, np.median(errors[name], axis=0), marker=marker, color=colour, label=name)
    ax.axhline(floor, color="black", linestyle="--", linewidth=0.8, label="best cubic polynomial")
    style.tidy(ax, xscale="log", yscale="log", xlabel="width", ylabel="root mean square error")
    ax.legend(frameon=False)
    reached, stuck = (np.median(errors[name][:, -1]) for name in ("tanh", "z³"))
    source = "Slides, universal approximation"
    claims = [
        claim(
            "One wide layer approximates, unless σ is a polynomial",
            source,
            f"tanh reaches {reached:.0e} at width {_WIDTHS[-1]}",
            reached < floor / 100,
        ),
        claim(
            "With a polynomial σ, no width approximates",
            source,
            f"z³ stays at {stuck:.4f}, and the best cubic at {floor:.4f}",
            errors["z³"].min() >= floor * (1 - 1e-6),
        ),
    ]
    caption = f"1/(1 + 25x²) by random units and least squares: the median and range of {_SEEDS} seeds."
    return Result(caption, figure, claims)


def despres(
    slope: Function, left: float, right: float, cells: int, sharpness: float | None = None
) -> Function:
    """Σ f′(x_j) Δx φ((x − x_j) / w) over the cells' centres, with a sigmoid φ. By default w is Δx."""
    step = (right - left) / cells
    centres, width = left + step * (np.arange(cells) + 0.5), sharpness or step
    return lambda x: (1 + np.tanh((x[:, None] - centres) / width / 2)) / 2 @ (slope(centres) * step)


def _sum(_: Materials) -> Result:
    def f(x: Any) -> Any:
        return np.sin(2 * x) + x

    def error(cells: int, constant: float, sharpness: float | None) -> float:
        network = despres(lambda x: 2 * np.cos(2 * x) + 1, _LEFT, -_LEFT, cells, sharpness)
        return float(abs(constant + network(_X) - f(_X)).max())

    cells, figure = 2 ** np.arange(6, 12), style.new_figure(6.5, 4.3)
    variants = {
        "as printed": (0, None),
        "with f(x_left), fixed w": (f(_LEFT), 0.1),
        "with f(x_left), w = Δx": (f(_LEFT), None),
    }
    steps, ax = -2 * _LEFT / cells, figure.subplots()
    errors = [[error(count, *variant) for count in cells.tolist()] for variant in variants.values()]
    for name, values, colour, marker in zip(variants, errors, style.colours(3), "os^", strict=True):
        ax.plot(
            steps,
            values,
            marker=marker,
            color=colour,
            label=f"{name}: order {order(steps, values) + 1e-3:.1f}",
        )
    style.tidy(ax, xscale="log", yscale="log", xlabel="Δx", ylabel="greatest error on [−1, 1]")
    ax.legend(frameon=False)
    printed, _fixed, mended = (order(steps, values) for values in errors)
    measured = f"the error stays at {errors[0][-1]:.2f}; with f(x_left) added its order is {mended:.2f}"
    found = claim(
        "A sum of sigmoids weighted by f′ Δx tends to f",
        "Slides, Després",
        measured,
        printed > 0.5,
        mended > 1.9,
    )
    return Result(
        "Després' construction for sin 2x + x, summed over [−3, 3] with sigmoids of width w.", figure, [found]
    )


EXPERIMENTS = [
    Experiment("shallow", "Shallow networks", _widths),
    Experiment("despres", "Després' construction", _sum),
]
