"""A Ray instance that lives as long as the command, listens on loopback and contacts nothing."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tunnelmap import machine
from tunnelmap.errors import FaultError, first_line
from tunnelmap.jit.cache import cache_root
from tunnelmap.sweeps.executors.ray_session import OBJECT_STORE_BYTES, init, ray_session

_ENVIRONMENT = {
    "RAY_AUTH_MODE": "token",
    # Tune's trials need workers with settings of their own, so any started ahead are thrown away.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    # On a shared node, Ray would kill our workers for the memory that other people's jobs hold.
    "RAY_memory_monitor_refresh_ms": "0",
    # Ray would take a large disk for full at 95%.
    "RAY_local_fs_capacity_threshold": "1",
    **machine.ONE_THREAD,
}
# Ray reads it once in a process, which may run several sweeps.
_TOKEN = secrets.token_hex(32)
# The API server asks cloud metadata addresses where it runs, even with the dashboard off.
# The autoscaler and the log forwarder have nothing to do here, and slow the start.
_UNWANTED_SERVICES = ("start_api_server", "start_monitor", "start_log_monitor")


@contextmanager
def private_ray(cpus: int, gpus: int) -> Iterator[Path]:
    """Start Ray, and stop it on the way out. Yields a scratch folder that goes with it."""
    # Settings that are meant for another Ray would point this one at its servers, ports and resources.
    for name in [name for name in os.environ if name.startswith("RAY_") and "OSX_CLUSTER" not in name]:
        del os.environ[name]
    # The token is this run's own, so that Ray writes none into the user's home.
    os.environ.update(_ENVIRONMENT, RAY_AUTH_TOKEN=_TOKEN)
    os.environ["TUNNELMAP_CACHE_DIR"] = str(cache_root().parent)
    with ray_session() as scratch:
        import ray
        from ray._private.node import Node

        for service in _UNWANTED_SERVICES:
            if not hasattr(Node, service):
                raise FaultError(f"Ray {ray.__version__} has no {service} to switch off; see constraints.txt")
            setattr(Node, service, lambda *args, **kwargs: None)
        try:
            init(
                address="local",
                num_cpus=cpus,
                num_gpus=gpus,
                include_dashboard=False,
                object_store_memory=OBJECT_STORE_BYTES,
                # Ray opens its folder to all users, so that goes inside a private one.
                _temp_dir=str(scratch / "r"),
            )
        except Exception as error:
            raise FaultError(f"Ray did not start: {first_line(error)}") from None
        yield scratch
