"""A study of a million networks, made by giving one shard's rows other seeds and cells."""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import finish, planned, start, sweep_here

from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import cell_key

pytestmark = pytest.mark.slow

SMALL = "model.depth=2 train.epochs=1 data.train_size=100"
SCRIPT = """
import sys, tunnelmap as tm
from tunnelmap import machine
from tunnelmap.cli import main
main(["sweep", *sys.argv[2:], "dry_run=true", "seeds=10001", f"out={sys.argv[1]}"])
main(["sweep", *sys.argv[2:], "seeds=10000", f"out={sys.argv[1]}"])
study = tm.load(sys.argv[1])
print(len(study.networks), len(study.cells), machine.peak_memory())"""


def test_a_million_networks_plan_resume_and_load_in_under_2_gb(tmp_path):
    sweep_here(tmp_path / "one", f"{SMALL} seeds=1")
    rows = pq.read_table(next(tmp_path.glob("one/shards/*"))).take(np.zeros(2000, int))
    arguments, folder = f"{SMALL} model.alpha=range(1,101)", Folder(tmp_path / "million")
    with folder.locked():
        folder.prepare(None, [])
    for cell in planned(folder.path, f"{arguments} seeds=1")[0].cells:
        rows = rows.set_column(0, "cell", pa.array([cell_key(cell)] * len(rows)))
        for first in range(0, 10_000, len(rows)):
            seeds = pa.array(first + np.arange(len(rows)))
            pq.write_table(rows.set_column(1, "seed", seeds), sink := pa.BufferOutputStream())
            folder.add_shard(bytes(sink.getvalue()))
    out, _ = finish(start([sys.executable, "-c", SCRIPT, folder.path, *arguments.split()]))
    assert "1,000,000 stored, 100 to train" in out
    assert "1,000,000 stored, 0 to train" in out
    networks, cells, peak = map(int, out.splitlines()[-1].split())
    assert (networks, cells) == (1_000_000, 100)
    assert peak < 2e9
