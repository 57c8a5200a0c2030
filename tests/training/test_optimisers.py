"""Every option of the optimiser in every engine, after each step, against float64 `torch.optim`."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from commands import swept
from reference import Reference, members
from stand_in_card import Card
from torch import nn
from torch.optim import lr_scheduler

from tunnelmap.models.weights import initial_weights
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.fitting import fit
from tunnelmap.training.order import batch_orders, order_key
from tunnelmap.training.settings import Member

STEPS = 10
OPTIONS = [
    {"weight_decay": 0.3},
    {"optimizer": "adamw", "weight_decay": 2, "schedule": "cosine"},
    {"optimizer": "sgd", "momentum": 0.9, "weight_decay": 0.3, "rate": 3},
    {"optimizer": "sgd", "clip": 0.05, "rate": 30, "warmup": 0.3},
    {"clip": 0.05, "schedule": "linear", "warmup": 0.4},
    {"schedule": "cosine", "warmup": 0.2},
    {"weight_bound": 0.7, "batch_norm": False, "rate": 3},
    {"weight_bound": 0.7, "batch_norm": False, "model": {"block": "canonical", "inner_width": 4}, "width": 3},
    {"weight_bound": 0.7, "batch_norm": False, "model": {"block": "canonical", "inner_width": 1}},
]
needs_a_card = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
ON_A_GPU = [pytest.param(name, True, marks=needs_a_card) for name in ("cuda", "torch")]


def scheduler(optimiser, train, total):
    rising = round(train.warmup * total)
    parts = [lr_scheduler.LinearLR(optimiser, 1 / rising, 1, rising - 1)] if rising else []
    if train.schedule == "cosine":
        parts.append(lr_scheduler.CosineAnnealingLR(optimiser, total - rising))
    else:
        parts.append(lr_scheduler.LinearLR(optimiser, 1, float(train.schedule == "constant"), total - rising))
    return lr_scheduler.SequentialLR(optimiser, parts, [rising]) if rising else parts[0]


@torch.no_grad()
def bound(net, most):
    for layer in net.linears:
        layer.weight *= min(1, most / torch.linalg.svdvals(layer.weight)[0])


def weights_after_each_epoch(cell, seed):
    net, train = Reference(cell.model, 2).double(), cell.train
    nn.utils.vector_to_parameters(
        torch.tensor(initial_weights(cell.model, 2, seed)).double(), net.stored_order()
    )
    kind = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "sgd": torch.optim.SGD}[train.optimizer]
    momentum = {"momentum": train.momentum} if train.optimizer == "sgd" else {}
    optimiser = kind(net.parameters(), lr=train.lr, weight_decay=train.weight_decay, **momentum)
    rows = torch.tensor(cell.task.draw(seed).train).double()
    schedule = scheduler(optimiser, train, train.epochs * len(rows.split(train.batch_size)))
    bound(net, train.weight_bound)
    for epoch in range(train.epochs):
        (order,) = batch_orders(np.array([order_key(seed)]), epoch, len(rows))
        for batch in rows[order.astype(int)].split(train.batch_size):
            optimiser.zero_grad()
            nn.BCEWithLogitsLoss()(net(batch[:, :-1]), batch[:, -1]).backward()
            nn.utils.clip_grad_norm_(net.parameters(), train.clip)
            optimiser.step()
            schedule.step()
            bound(net, train.weight_bound)
        yield nn.utils.parameters_to_vector(net.stored_order()).detach().numpy()


def assert_follows_pytorch(engine, on_gpu, **options):
    """The networks of the ensemble differ in every rate."""
    group = []
    for cell, seed, _ in members(**options):
        rates = {
            x: getattr(cell.train, x) * (1 - seed / 5)
            for x in ("weight_decay", "momentum", "clip", "weight_bound")
        }
        group.append(Member(replace(cell, train=replace(cell.train, **rates)), seed))
    snapshots = fit(Ensemble(group), engine, on_gpu, track_every=1)
    for index, (cell, seed, _) in enumerate(group):
        for epoch, expected in enumerate(weights_after_each_epoch(cell, seed), 1):
            np.testing.assert_allclose(snapshots[epoch][index], expected, rtol=0, atol=5e-5)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The epoch parameter")
@pytest.mark.parametrize(
    ("engine", "on_gpu"), [("simd", False), ("torch", False), ("cuda", False), *ON_A_GPU]
)
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_each_step_is_pytorchs(engine, on_gpu, options, monkeypatch):
    if (engine, on_gpu) == ("cuda", False):
        Card(monkeypatch)
    assert_follows_pytorch(engine, on_gpu, epochs=STEPS, batch_size=150, **options)
    assert_follows_pytorch(engine, on_gpu, epochs=3, batch_size=64, **options)


def test_the_comparison_tells_adamw_from_adam(monkeypatch):
    monkeypatch.setattr(torch.optim, "AdamW", torch.optim.Adam)
    with pytest.raises(AssertionError):
        assert_follows_pytorch("simd", False, optimizer="adamw", weight_decay=0.01)


@pytest.mark.parametrize("engine", ["simd", "torch"])
def test_the_bound_holds_for_the_scaled_w_at_every_epoch_and_makes_the_theorem_apply(engine, tmp_path):
    model = {"alpha": 0.5, "depth": 2, "batch_norm": False, "scale_blocks": 3, "init_scale": [0, 1]}
    train = {"weight_bound": 1.9, "epochs": 4, "lr": 0.1, "track_every": 1, "engine": engine}
    study = swept(model=model, train=train, seeds=3, out=tmp_path)
    rows = study.networks[["init_scale", "seed"]].to_dict("records")
    norms = [np.linalg.norm(net.w, 2, axis=(1, 2)) for row in rows for net in study.history(**row)["network"]]
    assert 1.8999 < np.max(norms) <= 1.9
    assert set(study.networks[["theorem_3_10", "initial_theorem_3_10"]].to_numpy().flat) == {"certified"}


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["simd", "torch"])
def test_matched_factors_make_a_small_delta_train_as_delta_1_does(engine, tmp_path):
    """Without an input layer's tanh to break it, h = δg is an exact symmetry. ReLU keeps it too."""
    arguments = (
        "+grid=matched",
        "model.alpha=[0.01,1]",
        "model.activation=relu",
        "model.depth=3",
        "train.epochs=2",
    )
    study = swept(*arguments, seeds=2, train={"engine": engine}, out=tmp_path)
    small, usual = (study.network(alpha=alpha, seed=1) for alpha in (0.01, 1))
    np.testing.assert_allclose(small.logit(small.data.points), usual.logit(small.data.points), atol=1e-4)
    np.testing.assert_allclose(small.w, 100 * usual.w, atol=1e-2)
