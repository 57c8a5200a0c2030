"""A Ray instance that lives as long as the command, listens on loopback and contacts nothing."""

import logging
import os
import secrets
import signal
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from tunnelmap.checks import FaultError
from tunnelmap.jit.compiler import cache_root
from tunnelmap.sweep.janitor import janitor

_ENVIRONMENT = {
    # Otherwise Ray finds its address by connecting to a public DNS server, and listens on every interface.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    # Otherwise, under `uv run`, Ray copies the working directory and builds an environment for each worker.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Tune's trials need workers with settings of their own, so any started ahead are thrown away.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "TUNE_DISABLE_AUTO_INIT": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    # Tune's own handler makes an interrupted run look finished.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # The shards are the record, so Tune's snapshots would only cost time.
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
}
# The API server asks cloud metadata addresses where it runs, even with the dashboard off.
# The autoscaler and the log forwarder have nothing to do here, and slow the start.
_UNWANTED_SERVICES = ("start_api_server", "start_monitor", "start_log_monitor")
# Ray's least; results travel inline, and nothing else is stored.
_OBJECT_STORE_BYTES = 80 * 2**20
# Ray puts sockets some 70 characters below its folder, and a socket's path may have 103.
_MAX_TEMP_LENGTH = 18


@contextmanager
def private_ray(cpus: int, gpus: int) -> Iterator[Path]:
    """Start Ray, and stop it on the way out. Yields a scratch folder that goes with it."""
    if "ray" in sys.modules and os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") != "0":
        raise RuntimeError("Ray was imported before it could be confined to loopback")
    # The token is this run's own, so that Ray writes none into the user's home.
    os.environ.update(
        _ENVIRONMENT, RAY_AUTH_TOKEN=secrets.token_hex(32), TUNE_MAX_PENDING_TRIALS_PG=str(2 * cpus)
    )
    os.environ["NUMBA_CACHE_DIR"] = str(cache_root().parent)
    import ray
    from ray._private.node import Node

    for service in _UNWANTED_SERVICES:
        if not hasattr(Node, service):
            raise FaultError(f"Ray {ray.__version__} has no {service} to switch off; see constraints.txt")
        setattr(Node, service, lambda *args, **kwargs: None)
    parent = None if len(tempfile.gettempdir()) <= _MAX_TEMP_LENGTH else "/tmp"
    scratch = Path(tempfile.mkdtemp(prefix="tm-", dir=parent))
    with janitor(scratch) as hand_over, warnings.catch_warnings():
        others = set(psutil.Process().children(recursive=True))

        def started() -> set[psutil.Process]:
            return set(psutil.Process().children(recursive=True)) - others

        warnings.filterwarnings("ignore", module="ray")
        on_terminate = signal.getsignal(signal.SIGTERM)
        try:
            ray.init(
                address="local",
                num_cpus=cpus,
                num_gpus=gpus,
                include_dashboard=False,
                object_store_memory=_OBJECT_STORE_BYTES,
                logging_level=logging.CRITICAL,
                log_to_driver=False,
                # Ray opens its folder to all users, so that goes inside a private one.
                _temp_dir=str(scratch / "r"),
            )
            signal.signal(signal.SIGTERM, on_terminate)
            hand_over(started())
            yield scratch
        finally:
            # Again, for an interrupt that came while Ray was starting.
            hand_over(started())
            ray.shutdown()
