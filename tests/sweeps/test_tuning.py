import pandas as pd
import pytest
from commands import SWEEP, command_here, finish, start

import tunnelmap as tm
from tunnelmap.store.folder import Folder

TUNE = [*SWEEP[:2], "tunnelmap", "tune", "executor=local", "wandb.mode=disabled", "device=cpu"]
CELLS = (
    "model.alpha=[0.5,1] model.depth=2 model.width=4 train.epochs=15 train.batch_size=64 data.train_size=500"
)
SEARCH = "search.train.lr=loguniform(1e-6,0.1) search.train.schedule=choice(constant,cosine) search_seeds=8"
DRAWN = "data._target_=own_data.rings"


@pytest.mark.slow
def test_it_finds_a_rate_that_closes_reports_fresh_seeds_and_resumes(tmp_path):
    def tuned(out, trials):
        printed, _ = finish(start([*TUNE, *f"{CELLS} {SEARCH} seeds=12 trials={trials} out={out}".split()]))
        return printed, pd.read_csv(out / "tuned.csv")

    tuned(tmp_path / "a", 6)
    earlier = set(tmp_path.glob("a/search/shards/*"))
    printed, table = tuned(tmp_path / "a", 12)
    pd.testing.assert_frame_equal(table, tuned(tmp_path / "b", 12)[1])
    assert earlier < set(tmp_path.glob("a/search/shards/*"))
    assert table["alpha"].tolist() == [0.5, 1]
    assert ((table["lr"] > 3e-3) & (table["expressivity"] > 0.5)).all()
    assert f"{table['lr'][0]:g}" in printed

    search, fresh = tm.load(tmp_path / "a" / "search"), tm.load(tmp_path / "b")
    assert search.networks.shape[0] == search.cells["networks"].sum() <= 2 * 12 * 8
    assert not set(search.networks["seed"]) & set(fresh.networks["seed"])
    assert table["search_rate"].tolist() == search.cells.groupby("alpha")["expressivity"].max().tolist()
    ends = ["expressivity", "expressivity_low", "expressivity_high"]
    pd.testing.assert_frame_equal(table[ends], fresh.cells[ends])
    assert len(tm.crossovers(fresh.networks)) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trials=4", "needs a setting to search"),
        ("search.train.rl=uniform(0,1)", "unknown setting 'train.rl'"),
        ("search.seeds=randint(1,9)", "cannot be searched"),
        ("search.train.lr=normal(0,1)", "must be uniform(a,b)"),
        ("search.train.lr=loguniform(0,1)", "must be at least"),
        ("search.train.lr=uniform(1,0.1)", "from a smaller number"),
        ("search.train.warmup=uniform(0,2)", "train.warmup must be at most 1"),
        ("search.model.depth=uniform(2,8)", "must be a whole number"),
        ("search.train.optimizer=choice(adam,lion)", "train.optimizer must be"),
        ("search.train.lr=uniform(0,1) train.lr=0.1", "cannot be given too"),
        ("search.train.lr=uniform(0,1) shard=1/2", "shard is for sweeps"),
        ("search.train.lr=uniform(0,1) train.start_from=a", "train.start_from is for sweeps"),
        ("search.train.lr=uniform(0,1) trials=1000 search_seeds=1e5", "at most 5,000,000"),
        ("search.train.lr=uniform(0,1) trials=1000 train.epochs=1e6 search_seeds=4000", "core-years"),
        ("search.train.epochs=randint(1,1000000) trials=1000 search_seeds=4000", "core-years"),
        ("search.train.lr=uniform(0,1) trials=1000 search_seeds=1 model.depth=range(1,102)", "100,000 cells"),
        (f"{DRAWN} search.train.lr=uniform(0,1) data.args.count=900 search_seeds=1e5", "at most 50,000,000"),
        (f"{DRAWN} search.data.args.radius=uniform(1,2) trials=1000 search_seeds=200", "at most 50,000,000"),
    ],
)
def test_a_bad_search_is_refused_before_any_work(arguments, message, refused, tmp_path):
    assert message in refused("tune", *arguments.split(), "dry_run=true")
    assert not list(tmp_path.iterdir())


def test_the_output_is_locked_before_the_search(refused, tmp_path):
    with Folder(tmp_path).locked():
        assert "another sweep is writing" in refused("tune", *SEARCH.split(), f"out={tmp_path}")
    assert not (tmp_path / "search").exists()


def test_a_dry_run_gives_a_time_that_counts_the_search(tmp_path):
    def minutes(trials):
        arguments = f"{SEARCH} trials={trials} seeds=1 train.epochs=3000 cluster.workers=1 dry_run=true"
        printed, _ = command_here("tune", *arguments.split(), f"out={tmp_path / 'study'}")
        return int(printed.partition("Expected time: roughly ")[2].partition(":")[0])

    assert minutes(1000) > 9 * minutes(100) > 0
    assert not list(tmp_path.iterdir())
