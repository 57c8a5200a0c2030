"""A user's own `Trainer`."""

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from commands import swept
from pytorch_lightning.callbacks import EarlyStopping
from pytorch_lightning.loggers import CSVLogger

import tunnelmap as tm

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def trainer(epochs, **options):
    quiet = dict.fromkeys(
        ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
    )
    return pl.Trainer(max_epochs=epochs, accelerator="cpu", **quiet | options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"train": {"optimizer": "adamw", "schedule": "cosine", "warmup": 0.2, "clip": 0.1}},
        {
            "model": {"depth": 2, "batch_norm": False, "scale_blocks": 2, "scale_input": 0.5},
            "train": {"weight_bound": 1},
        },
        {"data": {"name": "parabola"}, "train": {"optimizer": "sgd", "momentum": 0.9}},
        {"data": {"_target_": "own_data.rings"}, "model": {"block": "rezero", "depth": 2}},
    ],
    ids=str,
)
def test_a_fit_gives_the_network_of_the_sweep(settings, tmp_path):
    settings = {"model": {"depth": 3, "alpha": 0.5}} | settings
    study = swept("seeds=1", "first_seed=3", "train.epochs=2", out=tmp_path, **settings)
    module, fitter = tm.NetworkModule(seed=3, **settings), trainer(2)
    fitter.fit(module, tm.DataModule(seed=3, **settings))
    ours, theirs = module.network(), study.network()
    np.testing.assert_allclose(ours.logit(ours.data.points), theirs.logit(theirs.data.points), atol=1e-4)
    assert fitter.callback_metrics["val_loss"] == pytest.approx(study.networks["test_loss"].item(), abs=1e-4)
    assert (ours.goal, ours.box) == (theirs.goal, theirs.box)
    assert (tm.verdict(module).outcome, tm.verdict(module).method) == tuple(
        study.networks.loc[0, ["outcome", "method"]]
    )
    fitter.save_checkpoint(tmp_path / "one.ckpt")
    restored = tm.NetworkModule.load_from_checkpoint(tmp_path / "one.ckpt").network()
    assert np.array_equal(restored.logit(ours.data.points), ours.logit(ours.data.points))


def test_a_module_keeps_its_own_function_when_another_has_the_same_name():
    first = tm.NetworkModule(model={"depth": 2, "activation": lambda z: torch.atan(2 * z)}).eval()
    before = first(points := torch.tensor([[0.3, 1.0], [-1.0, 0.5]])).detach()
    tm.NetworkModule(model={"depth": 2, "activation": lambda z: torch.sin(z)})
    assert torch.equal(first(points), before)
    np.testing.assert_allclose(first.network().logit(points), before, atol=1e-5)
    with pytest.raises(tm.InputError, match="did you mean box"):
        tm.VerdictCallback(bx=1)


def test_the_callback_logs_verdicts_that_other_callbacks_can_monitor(tmp_path):
    module, judge = tm.NetworkModule(seed=1, model={"depth": 3, "width": 4}), tm.VerdictCallback()
    stop = EarlyStopping(
        "verdict/closed", mode="max", patience=99, stopping_threshold=0.5, check_on_train_epoch_end=True
    )
    trainer(60, callbacks=[judge, stop], logger=CSVLogger(tmp_path)).fit(module, tm.DataModule(seed=1))
    *before, last = (each.outcome for each in judge.verdicts.values())
    assert before
    assert "closed" not in before
    assert last == tm.verdict(module).outcome == "closed"
    logged = pd.read_csv(next(tmp_path.rglob("metrics.csv"))).dropna(subset="verdict/closed")
    assert logged["verdict/closed"].tolist() == [0] * (len(before) - 1) + [1]
    assert logged["verdict/barrier_low"].iloc[-1] >= 0


def test_the_callback_and_the_data_serve_a_module_of_the_users():
    class Own(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.line = torch.nn.Linear(2, 1)

        def forward(self, points):
            return self.line(points) - 5

        def training_step(self, batch):
            return (self(batch[0])[:, 0] - batch[1]).square().mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 1e-4)

    judge = tm.VerdictCallback(every=2, box=1)
    trainer(3, callbacks=[judge]).fit(own := Own(), tm.DataModule())
    assert {epochs: each.outcome for epochs, each in judge.verdicts.items()} == dict.fromkeys(
        [0, 2, 3], "tunnel"
    )
    assert own.training


@pytest.mark.parametrize(
    ("module", "data", "message"),
    [
        ({"model": {"alpha": [1, 2]}}, {}, "make 2 cells"),
        ({"seeds": 4}, {}, "seeds is a setting of sweeps"),
        ({"train": {"protocol": "rollback"}}, {}, "is for sweeps"),
        ({"train": {"epochs": 5}}, {}, "max_epochs=1"),
        ({}, {"data": "xor"}, "the same data"),
        ({"train": {"batch_size": 7}}, {}, "the same data and batch size"),
    ],
)
def test_a_setting_that_would_be_passed_over_is_refused(module, data, message):
    with pytest.raises(tm.InputError, match=message):
        trainer(1).fit(tm.NetworkModule(**module), tm.DataModule(**data))
