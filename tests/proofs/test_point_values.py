"""The quick values of a graph, against NumPy's."""

import numpy as np
import pytest

from tunnelmap.graph.graph import Graph
from tunnelmap.graph.operations import FUNCTIONS
from tunnelmap.graph.scalar import Scalar, leaves, maximum, select
from tunnelmap.models.settings import ModelSettings
from tunnelmap.models.weights import initial_weights
from tunnelmap.proofs.bounds.estimates import estimates
from tunnelmap.training.metrics import metrics_of
from tunnelmap.training.settings import Cell

OTHERS = {
    "maximum": maximum,
    "select": lambda z, y: select(z.apply("step"), y, z),
    "power": lambda z, y: Scalar("power", (z, y)),
}


@pytest.mark.parametrize("name", [*FUNCTIONS, *OTHERS])
def test_every_operation_has_its_value_and_falls_back_only_where_it_must(name, monkeypatch):
    (x, y), (a, b) = leaves("input", 2), leaves("weight", 2)
    z = a * x + b.apply("tanh") * y * x
    graph = Graph.of(2, [OTHERS[name](z, y) if name in OTHERS else z.apply(name), z + 1])
    random = np.random.default_rng(0)
    weights, points = random.uniform(0.5, 2, (3, 2)), random.uniform(0.1, 3, (3, 70, 2))
    # The last network meets a jump, and leaves the domain of a logarithm.
    points[2, :9, 0] = [0, *-points[2, 1:9, 0]]
    expected = [graph.values(*each) for each in zip(points, weights, strict=True)]
    np.testing.assert_allclose(estimates(graph, weights, points), expected, rtol=1e-12, atol=1e-12)
    monkeypatch.delattr(Graph, "values")
    np.testing.assert_allclose(estimates(graph, weights, points[1])[1], expected[1], rtol=1e-12, atol=1e-12)


def test_the_accuracy_of_tiny_logits_is_that_of_their_signs():
    cell = Cell(ModelSettings(depth=1, delta=0.0, batch_norm=False))
    data, weights = np.concatenate(cell.task.draw(0)).astype(float), initial_weights(cell.model, 2, 0)
    parts = cell.layout.split(weights)
    parts.w_in[:], parts.b_in[:], parts.w_out[:], parts.b_out[:] = 1e-20 * np.eye(2), 0, [1, 0], 0
    test = data[cell.data.train_size :]
    expected = np.mean((test[:, 0] > 0) == test[:, 2])
    assert expected != np.mean(test[:, 2])
    assert metrics_of([weights], cell, 0, data)[0]["test_accuracy"] == expected
