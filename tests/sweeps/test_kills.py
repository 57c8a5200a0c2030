"""Sweeps that are interrupted and killed end in the table of an undisturbed one, and leave no process."""

import os
import random
import re
import signal
import time
from contextlib import suppress

import pandas as pd
import psutil
import pytest
from commands import SWEEP, finish, is_alive, start, sweep_here, wait_until

pytestmark = pytest.mark.slow

# Its title between two trials, and during one.
WORKER = "ray::(EnsembleTrial|ResourceTrainable)"


class Disturbed:
    def __init__(self, root, arguments):
        self.root, self.folder, self.arguments = root, root / "disturbed", arguments

    def shards(self):
        return list(self.folder.glob("shards/*.parquet"))

    def start(self):
        # Through SPT_NOENV, Ray's process titles leave the environment readable.
        mark = {"DISTURBED": str(self.root), "SPT_NOENV": "1"}
        self.stored, self.driver = (
            len(self.shards()),
            start([*SWEEP, *self.arguments.split(), f"out={self.folder}"], **mark),
        )

    def await_a_shard(self):
        wait_until(lambda: len(self.shards()) > self.stored or self.driver.poll() is not None, "a shard")

    def processes(self, title=""):
        return [
            each
            for each in psutil.process_iter(["environ", "cmdline"])
            if (each.info["environ"] or {}).get("DISTURBED") == str(self.root)
            and re.search(title, " ".join(each.info["cmdline"] or ()))
            and is_alive(each)
        ]

    def kill_a_worker(self, draw):
        """Whether there was one."""
        with suppress(psutil.NoSuchProcess, IndexError):
            (worker := draw.choice(self.processes(WORKER))).kill()
            wait_until(lambda: not is_alive(worker), "the worker to end")
            return True
        return False

    def stop(self, number):
        # Ctrl-C reaches the terminal's whole process group.
        (os.killpg if number == signal.SIGINT else os.kill)(self.driver.pid, number)
        _, err = finish(self.driver, -9 if number == signal.SIGKILL else 128 + number)
        assert "Traceback" not in err
        # Ray's agents would go by themselves after a minute.
        wait_until(lambda: not self.processes(), "every process to end", seconds=40)

    def assert_undisturbed(self):
        finish(self.driver)
        wait_until(lambda: not self.processes(), "every process to end", seconds=40)
        _, expected = sweep_here(self.root / "undisturbed", self.arguments)
        pd.testing.assert_frame_equal(
            pd.read_parquet(self.folder / "networks.parquet"), expected.networks, check_exact=True
        )
        assert sum(len(pd.read_parquet(shard)) for shard in self.shards()) == len(expected.networks)


def test_each_kind_of_interruption(tmp_path):
    sweep = Disturbed(tmp_path, "model.alpha=[0.1,1] seeds=120 cluster.workers=1")
    sweep.start()
    wait_until(lambda: sweep.processes("agent.py"), "Ray to be half started")
    sweep.stop(signal.SIGKILL)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        sweep.start()
        sweep.await_a_shard()
        sweep.stop(number)
    sweep.start()
    sweep.await_a_shard()
    assert sweep.kill_a_worker(random.Random(0))
    sweep.assert_undisturbed()


@pytest.mark.soak
def test_twenty_kills_at_random_moments(tmp_path):
    sweep, draw = Disturbed(tmp_path, "+grid=alpha seeds=192 cluster.workers=2"), random.Random(0)
    sweep.start()
    for victim in draw.sample(["driver", "worker"] * 10, 20):
        if draw.random() < 0.6:
            sweep.await_a_shard()
            time.sleep(draw.uniform(0, 3))
        else:
            time.sleep(draw.uniform(0.5, 10))
        assert sweep.driver.poll() is None, "the sweep ended before the last kill"
        if victim == "driver":
            sweep.stop(signal.SIGKILL)
            sweep.start()
        else:
            wait_until(lambda: sweep.kill_a_worker(draw), "a worker")
            sweep.stored = len(sweep.shards())
    sweep.assert_undisturbed()
