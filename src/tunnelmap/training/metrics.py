"""The means of a task's metrics for a network's weights, as a study's tables have them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tunnelmap.arrays import Floats
from tunnelmap.models.folding import Vectors, computations
from tunnelmap.networks.computation import Computation
from tunnelmap.networks.traced import COLUMNS, Traced
from tunnelmap.proofs.bounds.estimates import estimates
from tunnelmap.tasks.objective import of_arrays
from tunnelmap.training.own.recipe import recipe_of
from tunnelmap.training.settings import Cell

_TINY = 1e-9


@np.errstate(all="ignore")
def metrics_of(weights: Vectors, cell: Cell, seed: int, data: Floats) -> list[dict[str, float]]:
    """For each vector of weights, on the seed's training and then test points.

    They are NaN where an output is, or the task lacks one.
    """
    first_test, standardised = cell.data.train_size, cell.task.frame()._replace(mean=0.0, spread=1.0)
    models = computations(weights, cell.model, standardised)
    outputs = _outputs(cell, models, data[:, :-1])
    formulas = cell.objective.metrics

    def mean(name: str, part: slice) -> Floats:
        return np.asarray(of_arrays(formulas[name], outputs[:, part], data[part, -1]).mean(axis=1))

    means = {"train_loss": mean("loss", slice(first_test)), "test_accuracy": np.full(len(weights), np.nan)}
    means |= {f"test_{name}": mean(name, slice(first_test, None)) for name in formulas}
    found = [{name: float(each[index]) for name, each in means.items()} for index in range(len(weights))]
    for own, vector, own_outputs in zip(found, weights, outputs, strict=True):
        if cell.train.recipe and np.isfinite(own_outputs).all():
            own["train_loss"], own["test_loss"] = own_losses_of(vector, cell, seed, data)
    return found


def own_losses_of(weights: NDArray[np.float32], cell: Cell, seed: int, data: Floats) -> list[float]:
    """The user's own loss on the seed's training points, and on its test points."""
    from tunnelmap.training.own.step import own_losses

    built_under = seed if recipe_of(cell).obstacle else None
    return own_losses(cell, built_under, weights, np.split(data, [cell.data.train_size]))


def _outputs(cell: Cell, models: Sequence[Computation], points: Floats) -> Floats:
    """What the task's formulas take, as (models, points, outputs)."""
    graph = None if cell.model.traced_part(cell.data.dim) else models[0].graph
    if graph is None:
        return np.array([_exact_outputs(each, points) for each in models])
    found = estimates(graph, np.array([each.weights for each in models]), points).swapaxes(1, 2)
    # An estimate's error is absolute, and could turn the sign of a logit as small as a witness's.
    for index in np.flatnonzero((abs(found) < _TINY).any(axis=(1, 2))).tolist():
        found[index] = _exact_outputs(models[index], points)
    return found


def _exact_outputs(model: Computation, points: Floats) -> Floats:
    if isinstance(model, Traced) and model.head.scores:
        return np.asarray(model.head.as_scores(model.readings(points)[COLUMNS].T, np))
    return model.values(points)[:, None]
