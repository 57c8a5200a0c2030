"""Folds, against determinants that PyTorch's autograd gives."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from problems import CASES

import tunnelmap as tm
from tunnelmap.proofs.folds import folded_blocks

NETWORKS = [x for x in map(tm.Network.from_dict, CASES[::9]) if x.width == x.dim == 2 and x.block == "outer"]


def determinants(network, points):
    """By point and block."""
    w, b = torch.tensor(network.w), torch.tensor(network.b)

    def block(state, index):
        return network.eps * state + network.delta * torch.tanh(w[index] @ state + b[index])

    states, found = torch.tensor(np.tanh(points @ network.w_in.T + network.b_in)), []
    for index in range(network.depth):
        found.append(torch.linalg.det(torch.vmap(torch.func.jacrev(block), (0, None))(states, index)))
        states = torch.vmap(block, (0, None))(states, index)
    return torch.stack(found, 1).numpy()


def test_every_status_is_true():
    points, seen = np.random.default_rng(0).uniform(-2.5, 2.5, (500, 2)), set()
    for network in NETWORKS:
        sampled = determinants(network, points)
        for row in tm.folds(network).itertuples():
            seen.add(row.status)
            if row.status == "folds":
                both = np.array([row.positive, row.negative])
                assert np.sign(determinants(network, both)[:, row.block - 1]).tolist() == [1, -1]
                assert (abs(both) <= network.box).all()
            elif row.status == "invertible":
                assert len(set(np.sign(sampled[:, row.block - 1]))) == 1
    assert seen >= {"folds", "invertible"}


def test_a_fold_outside_the_domain_is_no_fold():
    witness = tm.witness(alpha=1, depth=1)
    assert tm.folds(witness)["status"].tolist() == ["folds"]
    assert tm.folds(witness, box=[(1, 2), (1, 2)], anchors=[[1.5, 1.5]])["status"].tolist() == ["invertible"]


def test_a_function_that_does_not_trace_is_refused():
    with pytest.raises(tm.InputError, match="folds"):
        tm.folds(lambda points: np.hypot(*points.T) - 1)


def test_the_layers_of_a_module_say_which_functions_they_hold():
    class Block(torch.nn.Module):
        def __init__(self, gain, function):
            super().__init__()
            self.gain, self.function = gain, function

        def forward(self, state):
            return state + self.gain * self.function(state)

    blocks = Block(0.1, torch.sigmoid), Block(-3, torch.tanh), torch.nn.Linear(2, 1)
    table = tm.folds(torch.nn.Sequential(*blocks))
    assert table[["status", "functions"]].to_numpy().tolist() == [
        ["invertible", "2 sigmoid"],
        ["folds", "2 tanh"],
    ]


def test_a_network_has_the_same_folds_alone_and_among_others():
    networks = [
        replace(net, box=box, w=net.w * gain) for net in NETWORKS for box, gain in ((2.5, 1), (1, 0.7))
    ]
    together = folded_blocks(networks)
    assert len(set(map(tuple, together))) > 1
    for network, found in zip(networks, together, strict=True):
        np.testing.assert_equal(folded_blocks([network]), [found])
