import importlib
import json
import os
import pkgutil
import shutil
import sys

import numpy as np
import own_data
import pytest
from commands import command_here, swept, wandb_records

import tunnelmap as tm
from tunnelmap.errors import InputWarning
from tunnelmap.sweeps.measuring import checked_measures

GRID = ["model.alpha=[0.1,1]", "model.depth=[2,3]", "train.epochs=5", "seeds=4"]


@pytest.fixture(scope="module")
def unmeasured(tmp_path_factory):
    swept(*GRID, out=(folder := tmp_path_factory.mktemp("unmeasured")))
    return folder


@pytest.fixture
def out(unmeasured, tmp_path):
    return shutil.copytree(unmeasured, tmp_path / "study")


@pytest.mark.slow
def test_a_new_measure_is_computed_from_the_stored_weights_and_works_wherever_accuracy_does(out):
    shards = sorted(out.glob("shards/*"))
    printed, _ = command_here("sweep", *GRID, f"out={out}", "measures=[own_data.output_bias,own_data.norms]")
    assert "0 to train" in printed
    assert "mean largest" in printed
    assert sorted(out.glob("shards/*")) == shards
    networks = (study := tm.load(out)).networks
    rows = networks[["alpha", "depth", "seed"]].to_dict("records")
    assert networks["output_bias"].tolist() == [study.network(**row).b_out for row in rows]
    assert networks["norms_depth"].tolist() == networks["depth"].tolist()
    assert set(networks["a/b $x"]) == {1400}

    means = networks.groupby(["alpha", "depth"])["largest"].mean().to_numpy()
    np.testing.assert_allclose(tm.rates(networks, "largest")["largest"], means)
    np.testing.assert_allclose(study.cells["largest"], means)
    np.testing.assert_allclose(
        tm.compare(networks, "depth", 2, 3, "largest")["difference"], means[1::2] - means[::2]
    )
    cells = tm.plot_phases(networks, "largest").axes[0].collections[0]
    np.testing.assert_allclose(sorted(cells.get_array()), sorted(means))

    command_here("report", out)
    assert {"phases-largest.pdf", "measure-largest.tex"} < {path.name for path in out.glob("report/*")}
    assert "Mean a/b $x" in (out / "report" / "index.html").read_text()
    logged = json.dumps(wandb_records(out))
    assert all(key in logged for key in ('"largest"', "largest_against_alpha", "phases-largest"))
    command_here("merge", out, "--out", out.with_name("merged"), "--wandb", "disabled")
    assert tm.load(out.with_name("merged")).networks.equals(networks)


@pytest.mark.usefixtures("undrawn")
def test_a_measure_that_raises_loses_no_network_and_is_tried_again(tmp_path):
    for _ in range(2):
        with pytest.warns(InputWarning, match=r"fussy failed on \d+ networks.*the bias is positive"):
            networks = swept(*GRID, measures=[own_data.fussy, own_data.output_bias], out=tmp_path).networks
    assert len(networks) == 16
    assert 0 < networks["fussy"].count() < 16
    assert networks["fussy"].isna().equals(networks["output_bias"] > 0)
    assert tm.rates(networks, "fussy", by=[])["networks"].item() == networks["fussy"].count()


@pytest.mark.usefixtures("undrawn")
def test_what_is_no_number_is_named(out):
    _, err = command_here("sweep", *GRID, f"out={out}", "measures=own_data.wordy", "wandb.mode=disabled")
    assert "warning: the measure own_data.wordy failed on 16 networks" in err
    assert "got 'large'" in err


@pytest.mark.usefixtures("undrawn")
def test_a_measure_is_computed_once_until_what_it_gives_or_the_domain_changes(out, monkeypatch):
    def measured(*more):
        own_data.CALLS.clear()
        return set(swept(*GRID, *more, measures=[own_data.reach], out=out).networks["reach"]), len(
            own_data.CALLS
        )

    assert measured() == ({2.5}, 16)
    values, calls = measured()
    assert (values, calls <= 4) == ({2.5}, True)
    monkeypatch.setattr(own_data, "FACTOR", 2)
    assert measured()[0] == {5}
    assert measured("verdict.box=1")[0] == {2}
    with pytest.warns(InputWarning, match="reach has no values for 4 networks"):
        swept(*GRID, "seeds=5", "verdict.box=1", out=out)


def test_an_edit_to_a_helper_changes_a_measure_though_few_values_show_it(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "counting.py").write_text("import limits\ndef is_wide(net): return net.box > limits.LEAST")

    def measure_with(least):
        (tmp_path / "limits.py").write_text(f"LEAST = {least}")
        for name in ("counting", "limits"):
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return checked_measures("counting.is_wide")

    assert measure_with(1) == measure_with(1) != measure_with(2)


def version(value_of):
    def size(net):
        return value_of(net)

    return size


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize("broken", [lambda net: net.bxo, lambda net: 2 / (net.depth - 3)])
def test_old_values_stay_until_the_new_ones_have_succeeded(out, broken):
    swept(*GRID, measures=version(lambda _: 1), out=out)
    with pytest.warns(InputWarning, match=r"failed on \d+ networks .* keeps its old values"):
        assert swept(*GRID, measures=version(broken), out=out).networks["size"].tolist() == [1] * 16
    assert swept(*GRID, measures=version(lambda _: 3), out=out).networks["size"].tolist() == [3] * 16
    assert not list(out.glob("measures/.pending/*"))


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize(("step", "left"), [("Measuring._store", {1}), ("Path.replace", {2})])
def test_an_interruption_leaves_the_values_of_one_function(out, monkeypatch, step, left):
    swept(*GRID, measures=version(lambda _: 1), out=out)
    usual = pkgutil.resolve_name(target := f"tunnelmap.sweeps.measuring.{step}")

    def interrupted(first, *others):
        result = usual(first, *others)
        if step == "Measuring._store" or (first.parent.name, others[0].parent.name) == (
            ".pending",
            "measures",
        ):
            raise KeyboardInterrupt
        return result

    with monkeypatch.context() as patch:
        patch.setattr(target, interrupted)
        with pytest.raises(KeyboardInterrupt):
            swept(*GRID, measures=version(lambda _: 2), out=out)
    assert set(tm.load(out).networks["size"].dropna()) == left
    assert swept(*GRID, measures=version(lambda _: 2), out=out).networks["size"].tolist() == [2] * 16


@pytest.mark.usefixtures("undrawn")
def test_a_damaged_file_of_values_is_named_and_mended(out):
    expected = swept(*GRID, measures=own_data.output_bias, out=out).networks
    next(out.glob("measures/*")).write_bytes(b"nothing")
    with pytest.warns(InputWarning, match="damaged"):
        assert tm.load(out).networks["output_bias"].isna().any()
    assert swept(*GRID, measures=own_data.output_bias, out=out).networks.equals(expected)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("[lipschitz]", "must be import paths"),
        ("[own_data.absent]", "cannot import own_data.absent"),
        ("[operator.add]", "as its one argument"),
        ("[math.sqrt,numpy.sqrt]", "need different names"),
    ],
)
def test_a_bad_measure_is_refused_before_any_work(given, message, refused, tmp_path):
    assert message in refused("sweep", f"measures={given}")
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("undrawn")
def test_a_measure_follows_a_file_that_it_reads_though_few_values_show_it(out, tmp_path):
    def is_deep(net):
        return net.depth > int((tmp_path / "least.txt").read_text())

    def share_above(least):
        (tmp_path / "least.txt").write_text(str(least))
        return swept(*GRID, measures=[is_deep], out=out).networks["is_deep"].mean()

    assert [share_above(least) for least in (1, 2, 3)] == [1, 0.5, 0]


def test_a_variable_of_the_environment_changes_only_a_measure_that_names_it(monkeypatch):
    def is_deep(net):
        return net.depth > int(os.environ["LEAST"])

    def measure_with(least, other):
        monkeypatch.setenv("LEAST", least)
        monkeypatch.setenv("unnamed".upper(), other)
        return checked_measures(tm.user_code.path_of(is_deep))[0].digest

    assert measure_with("1", "a") == measure_with("1", "b") != measure_with("2", "a")
