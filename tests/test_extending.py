"""The files of docs/extending.md, added to a copy of the package."""

import re
import shlex
import shutil
import sys

import pandas as pd
import pytest
from commands import finish, start
from problems import ROOT

import tunnelmap as tm

BLOCK = re.compile(r'^```\w+(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
CHECK = """
import numpy as np, tunnelmap as tm

study = tm.load("runs/sweep")
for row in study.networks.itertuples():
    net = study.network(block=row.block, seed=row.seed)
    errors = abs(net.logit(net.data.points) - net.data.targets)
    assert np.isclose(errors.mean(), row.train_loss, rtol=1e-5), "the tables have the new loss"
    assert tm.verdict(net).outcome == row.outcome
settings = "data=hill model.block=squaring model.depth=2 model.batch_norm=false train.epochs=1 seeds=2"
simd, torch = (tm.sweep(*settings.split(), train={"engine": x}, out=x).networks for x in ("simd", "torch"))
np.testing.assert_allclose(simd["train_loss"], torch["train_loss"], rtol=1e-3)
"""


@pytest.mark.slow
def test_a_block_a_loss_a_goal_and_a_data_set_are_one_file_each(tmp_path):
    package = shutil.copytree(ROOT / "src" / "tunnelmap", tmp_path / "tunnelmap")
    shutil.copytree(ROOT / "conf", package / "conf")
    *files, (_, command) = BLOCK.findall((ROOT / "docs" / "extending.md").read_text())
    assert len(files) == 4
    for title, code in files:
        (package / title).write_text(code)
    finish(start([sys.executable, "-m", *shlex.split(command)], cwd=tmp_path))
    cells = pd.read_csv(tmp_path / "runs" / "sweep" / "cells.csv").set_index("block")
    assert cells.loc["outer", ["tunnel", "sampled"]].tolist() == [8, 0]
    networks = pd.read_parquet(tmp_path / "runs" / "sweep" / "networks.parquet")
    closed = networks.query("outcome == 'closed'")
    assert len(closed) >= 2
    assert closed["height"].notna().all()
    assert networks.query("outcome == 'tunnel'")["height"].isna().all()
    finish(start([sys.executable, "-c", CHECK], cwd=tmp_path))
    with pytest.raises(tm.InputError, match="newer release"):
        tm.load(tmp_path / "runs" / "sweep")
