"""The means of a task's metrics for a network's weights, as a study's tables have them."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.typing import NDArray

from tunnelmap.arrays import Floats
from tunnelmap.models.folding import fold
from tunnelmap.networks.computation import Computation
from tunnelmap.networks.traced import COLUMNS, Traced
from tunnelmap.proofs.bounds.estimates import estimates
from tunnelmap.tasks.objective import of_arrays
from tunnelmap.training.settings import Cell


@np.errstate(all="ignore")
def metrics_of(weights: Sequence[NDArray[np.float32]], cell: Cell, data: Floats) -> list[dict[str, float]]:
    """For each vector of weights, on a seed's training and then test points.

    They are NaN where an output is, or the task lacks one.
    """
    first_test, standardised = cell.data.train_size, cell.task.frame()._replace(mean=0.0, spread=1.0)
    outputs = _outputs([fold(each, cell.model, standardised).computation for each in weights], data[:, :-1])
    formulas = cell.objective.metrics
    means = {
        "train_loss": of_arrays(formulas["loss"], outputs[:, :first_test], data[:first_test, -1]).mean(
            axis=1
        ),
        "test_accuracy": np.full(len(weights), np.nan),
    }
    for name, formula in formulas.items():
        means[f"test_{name}"] = of_arrays(formula, outputs[:, first_test:], data[first_test:, -1]).mean(
            axis=1
        )
    found = [{name: float(each[index]) for name, each in means.items()} for index in range(len(weights))]
    for own, vector, own_outputs in zip(found, weights, outputs, strict=True):
        if cell.train.recipe and np.isfinite(own_outputs).all():
            from tunnelmap.training.own.step import own_losses

            own["train_loss"], own["test_loss"] = own_losses(cell, vector, np.split(data, [first_test]))
    return found


def _outputs(models: list[Computation], points: Floats) -> Floats:
    """What the task's formulas take, as (models, points, outputs)."""
    graph, *others = {each.graph for each in models}
    if isinstance(models[0], Traced) and models[0].head.scores:
        return np.array(
            [x.head.as_scores(x.readings(points)[COLUMNS].T, np) for x in cast(list[Traced], models)]
        )
    if graph and not others:
        return estimates(graph, np.array([each.weights for each in models]), points).swapaxes(1, 2)
    return np.array([each.values(points) for each in models])[..., None]
