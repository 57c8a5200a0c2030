"""The definition that the engines are held to: a float64 module, and PyTorch's own optimisers."""

import copy
import pkgutil

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from tunnelmap.models.building import build
from tunnelmap.models.folding import fold
from tunnelmap.models.resolving import completed
from tunnelmap.models.settings import ModelSettings
from tunnelmap.models.weights import initial_weights
from tunnelmap.tasks.settings import DataSettings
from tunnelmap.tasks.task import Task
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.fitting import fit
from tunnelmap.training.order import batch_orders, order_key
from tunnelmap.training.settings import Cell, Member, TrainSettings


class Reference(nn.Module):
    def __init__(self, model, dim):
        super().__init__()
        n, m, name, self.model = model.width, model.inner_width or model.width, model.activation, model
        self.act = (
            pkgutil.resolve_name(name)
            if "." in name
            else getattr(functional, name, None) or getattr(torch, name)
        )
        self.first = nn.Linear(dim, n) if model.input_layer else nn.ZeroPad1d((0, n - dim))
        self.last = nn.Linear(n, 1)
        self.linears = nn.ModuleList(nn.Linear(n, m, bias=not model.batch_norm) for _ in range(model.depth))
        self.norms = nn.ModuleList(
            nn.BatchNorm1d(m) if model.batch_norm else nn.Identity() for _ in range(model.depth)
        )
        self.tildes = nn.ModuleList(
            nn.Linear(m, n) if model.inner_width else nn.Identity() for _ in range(model.depth)
        )

    def forward(self, x):
        h = self.act(self.first(x)) if self.model.input_layer else self.first(x)
        for linear, norm, tilde in zip(self.linears, self.norms, self.tildes, strict=True):
            h = self.model.eps * h + self.model.delta * tilde(self.act(norm(linear(h))))
        return self.last(h)[:, 0]

    def stored_order(self):
        def parts(layers, *names):
            return [getattr(layer, name) for name in names for layer in layers if hasattr(layer, name)]

        return [
            *self.first.parameters(),
            *parts(self.linears, "weight"),
            *parts(self.norms if self.model.batch_norm else self.linears, "bias"),
            *self.last.parameters(),
            *parts(self.tildes, "weight", "bias"),
            *parts(self.norms, "weight", "running_mean", "running_var"),
        ]


def train_reference(cell, seed):
    """The trained module, and Adam's first moments, which unlike its steps show a gradient's scale."""
    net = Reference(cell.model, cell.data.dim).double()
    start = torch.from_numpy(initial_weights(cell.model, cell.data.dim, seed)).double()
    nn.utils.vector_to_parameters(start, net.stored_order())
    train, test = (torch.from_numpy(rows).double() for rows in cell.task.draw(seed))
    is_regression = cell.data.name == "parabola"
    loss = nn.MSELoss() if is_regression else nn.BCEWithLogitsLoss()
    kind = {"adam": torch.optim.Adam, "sgd": torch.optim.SGD}[cell.train.optimizer]
    optimiser, best = kind(net.parameters(), lr=cell.train.lr), (-np.inf, None)
    for epoch in range(cell.train.epochs):
        (order,) = batch_orders(np.array([order_key(seed)]), epoch, len(train))
        for batch in train[order.astype(int)].split(cell.train.batch_size):
            if len(batch) > 1 or not cell.model.batch_norm:
                optimiser.zero_grad()
                loss(net.train()(batch[:, :-1]), batch[:, -1]).backward()
                optimiser.step()
        if cell.train.protocol == "rollback":
            outputs = net.eval()(test[:, :-1]).detach()
            score = -loss(outputs, test[:, -1]) if is_regression else ((outputs >= 0) == test[:, -1]).sum()
            best = (score, copy.deepcopy(net.state_dict())) if score > best[0] else best
            net.load_state_dict(best[1])
    trained = [tensor for tensor in net.stored_order() if tensor.requires_grad]
    moments = [optimiser.state[tensor].get("exp_avg", torch.zeros_like(tensor)) for tensor in trained]
    return net.eval(), nn.utils.parameters_to_vector(moments)


def members(width=2, depth=3, batch_norm=True, train_size=150, model=None, data=None, rate=1, **train):
    """Networks that differ in everything that lanes may differ in."""
    train = {"epochs": 2, "batch_size": 64} | train
    lanes = [(1, 1, 0.01, 1), (1, 0.1, 0.003, 2), (0.5, 1, 0.02, 0.5), (0, 1, 0.01, 1)]
    return [
        Member(
            Cell(
                ModelSettings(eps, delta, depth, width, batch_norm, scale, **model or {}),
                TrainSettings(lr=rate * lr, **train),
                DataSettings(train_size=train_size, **data or {}),
            ),
            seed,
        )
        for seed, (eps, delta, lr, scale) in enumerate(lanes)
    ]


def assert_matches_reference(engine, group, on_gpu=False, tolerance=2e-4):
    ensemble = Ensemble(group)
    fit(ensemble, engine, on_gpu)
    for index, (cell, seed, _) in enumerate(group):
        net, moments = train_reference(cell, seed)
        weights = ensemble.weights[:, index]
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
        points = cell.task.draw(seed).test[:, :-1]
        logits = net(torch.from_numpy(points).double()).detach()
        np.testing.assert_allclose(
            fold(weights, cell.model, cell.task.frame()).logit(points), logits, atol=10 * tolerance
        )


def assert_trains_as_pytorch_does(engine, model, data=None, tolerance=1e-4, on_gpu=False, **train):
    """Against the model's own module in float64, with PyTorch's optimiser and losses."""
    data = DataSettings(**{"train_size": 75} | (data or {}))
    cell = Cell(completed(model, data.dim), TrainSettings(**{"epochs": 2, "batch_size": 32} | train), data)
    fit(ensemble := Ensemble([Member(cell, seed) for seed in range(3)]), engine, on_gpu)
    for seed in range(3):
        built = build(cell.model, data.dim, seed)
        start = initial_weights(cell.model, data.dim, seed)
        built.load(torch.tensor([*start, model.eps, model.delta]))
        module, rows = built.module.double(), torch.from_numpy(Task(data).draw(seed).train).double()
        kind = {"adam": torch.optim.Adam, "sgd": torch.optim.SGD}[cell.train.optimizer]
        optimiser = kind(module.parameters(), lr=cell.train.lr, weight_decay=cell.train.weight_decay)
        for epoch in range(cell.train.epochs):
            (order,) = batch_orders(np.array([order_key(seed)]), epoch, len(rows))
            for batch in rows[order.astype(int)].split(cell.train.batch_size):
                output, loss = module(batch[:, :-1]), functional.binary_cross_entropy_with_logits
                if isinstance(output, tuple):
                    output, loss = output[0], functional.binary_cross_entropy
                optimiser.zero_grad()
                (functional.mse_loss if cell.task.goal.is_regression else loss)(
                    output[:, -1], batch[:, -1]
                ).backward()
                optimiser.step()
        assert abs(built.vector() - start).max() > 10 * tolerance
        np.testing.assert_allclose(ensemble.weights[:, seed], built.vector(), rtol=0, atol=tolerance)
