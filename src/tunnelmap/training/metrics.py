"""The means of a task's metrics for one network's weights, as a study's tables have them."""

import numpy as np
from numpy.typing import NDArray

from tunnelmap.models.folding import fold
from tunnelmap.networks.traced import COLUMNS, Traced
from tunnelmap.tasks.objective import of_arrays
from tunnelmap.training.settings import Cell


@np.errstate(all="ignore")
def metrics_of(weights: NDArray[np.float32], cell: Cell, data: NDArray[np.float64]) -> dict[str, float]:
    """On a seed's training and then test points. They are NaN where an output is, or the task lacks one."""
    task, first_test = cell.task, cell.data.train_size
    standardised = task.frame()._replace(mean=0.0, spread=1.0)
    model = fold(weights, cell.model, standardised).computation
    if isinstance(model, Traced) and model.head.scores:
        outputs = model.head.as_scores(model.readings(data[:, :-1])[COLUMNS].T, np)
    else:
        outputs = model.values(data[:, :-1])[:, None]
    values = {name: of_arrays(each, outputs, data[:, -1]) for name, each in cell.objective.metrics.items()}
    means = {f"test_{name}": float(each[first_test:].mean()) for name, each in values.items()}
    means = {"train_loss": float(values["loss"][:first_test].mean()), "test_accuracy": np.nan} | means
    if cell.train.recipe and np.isfinite(outputs).all():
        from tunnelmap.training.own.step import own_losses

        means["train_loss"], means["test_loss"] = own_losses(cell, weights, np.split(data, [first_test]))
    return means
