"""The definition that the engines are held to: a float64 module, and `torch.optim.Adam`."""

import copy

import numpy as np
import torch
from torch import nn

from tunnelmap.data.circle import draw
from tunnelmap.data.settings import DataSettings
from tunnelmap.networks.settings import ModelSettings
from tunnelmap.networks.weights import fold, initial_weights
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.lightning import fit
from tunnelmap.training.order import batch_orders, order_key
from tunnelmap.training.settings import Cell, Member, TrainSettings


class Reference(nn.Module):
    def __init__(self, model):
        super().__init__()
        n, self.model = model.width, model
        self.first, self.last = nn.Linear(2, n), nn.Linear(n, 1)
        self.linears = nn.ModuleList(nn.Linear(n, n, bias=not model.batch_norm) for _ in range(model.depth))
        self.norms = nn.ModuleList(
            nn.BatchNorm1d(n) if model.batch_norm else nn.Identity() for _ in range(model.depth)
        )

    def forward(self, x):
        h = self.first(x).tanh()
        for linear, norm in zip(self.linears, self.norms, strict=True):
            h = self.model.eps * h + self.model.delta * norm(linear(h)).tanh()
        return self.last(h)[:, 0]

    def stored_order(self):
        normed = self.model.batch_norm
        return [
            *self.first.parameters(),
            *(linear.weight for linear in self.linears),
            *(layer.bias for layer in (self.norms if normed else self.linears)),
            *self.last.parameters(),
            *(
                getattr(norm, name)
                for name in ("weight", "running_mean", "running_var")
                for norm in self.norms
                if normed
            ),
        ]


def train_reference(cell, seed):
    """The trained module, and Adam's first moments, which unlike its steps show a gradient's scale."""
    net = Reference(cell.model).double()
    start = torch.from_numpy(initial_weights(cell.model, 2, seed)).double()
    nn.utils.vector_to_parameters(start, net.stored_order())
    train, test = (torch.from_numpy(rows).double() for rows in draw(cell.data, seed))
    adam, best = torch.optim.Adam(net.parameters(), lr=cell.train.lr), (-1, None)
    for epoch in range(cell.train.epochs):
        (order,) = batch_orders(np.array([order_key(seed)]), epoch, len(train))
        for batch in train[order.astype(int)].split(cell.train.batch_size):
            if len(batch) > 1 or not cell.model.batch_norm:
                adam.zero_grad()
                nn.BCEWithLogitsLoss()(net.train()(batch[:, :2]), batch[:, 2]).backward()
                adam.step()
        if cell.train.protocol == "rollback":
            correct = int(((net.eval()(test[:, :2]) >= 0) == test[:, 2]).sum())
            best = (correct, copy.deepcopy(net.state_dict())) if correct > best[0] else best
            net.load_state_dict(best[1])
    moments = [adam.state[tensor]["exp_avg"] for tensor in net.stored_order() if tensor.requires_grad]
    return net.eval(), nn.utils.parameters_to_vector(moments)


def members(width=2, depth=3, batch_norm=True, train_size=150, **train):
    """Networks that differ in everything that lanes may differ in."""
    train = {"epochs": 2, "batch_size": 64} | train
    lanes = [(1, 1, 0.01, 1), (1, 0.1, 0.003, 2), (0.5, 1, 0.02, 0.5), (0, 1, 0.01, 1)]
    return [
        Member(
            Cell(
                ModelSettings(eps, delta, depth, width, batch_norm, scale),
                TrainSettings(lr=lr, **train),
                DataSettings(train_size=train_size),
            ),
            seed,
        )
        for seed, (eps, delta, lr, scale) in enumerate(lanes)
    ]


def assert_matches_reference(engine, group, on_gpu=False, tolerance=2e-4):
    ensemble = Ensemble(group)
    fit(ensemble, engine, on_gpu)
    for index, (cell, seed) in enumerate(group):
        net, moments = train_reference(cell, seed)
        weights = ensemble.weights.detach()[:, index]
        expected = nn.utils.parameters_to_vector(net.stored_order()).detach()
        np.testing.assert_allclose(weights, expected, rtol=0, atol=tolerance, err_msg="weights differ")
        scale = float(moments.abs().max())
        np.testing.assert_allclose(
            ensemble.first_moments[:, index],
            moments,
            rtol=0,
            atol=5 * tolerance * scale,
            err_msg="moments differ",
        )
        points = draw(cell.data, seed).test[:, :2]
        logits = net(torch.from_numpy(points).double()).detach()
        np.testing.assert_allclose(
            fold(weights.numpy(), cell.model, 2, 2.5).logit(points), logits, atol=10 * tolerance
        )
