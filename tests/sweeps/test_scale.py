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
PEAK = "from tunnelmap import machine; print(machine.peak_memory())"
SWEEP = "from tunnelmap.cli import main; main(['sweep', *sys.argv[1:]])"
LOAD = "import tunnelmap as tm; study = tm.load(sys.argv[1]); print(len(study.networks), len(study.cells))"


def printed_within_2_gb(code, *arguments):
    """Each step has its own process, or its peak would depend on when the last one's garbage is collected."""
    out, _ = finish(start([sys.executable, "-c", f"import sys; {code}; {PEAK}", *arguments]))
    assert int(out.splitlines()[-1]) < 2e9
    return out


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
    sweep = [SWEEP, *arguments.split(), f"out={folder.path}"]
    assert "1,000,000 stored, 100 to train" in printed_within_2_gb(*sweep, "dry_run=true", "seeds=10001")
    assert "1,000,000 stored, 0 to train" in printed_within_2_gb(*sweep, "seeds=10000")
    assert printed_within_2_gb(LOAD, folder.path).startswith("1000000 100\n")
