"""What both ways of using Ray need: a quiet Ray, a scratch folder, and nothing left behind."""

import logging
import os
import re
import signal
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tunnelmap.checks import InputError
from tunnelmap.running.executors.cleanup import cleanup_process

# Otherwise Ray finds its address by connecting to a public DNS server, and listens on every interface.
NO_ADDRESS_LOOKUP = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
# Ray's least; results travel inline, and little else is stored.
OBJECT_STORE_BYTES = 80 * 2**20

_ENVIRONMENT = {
    NO_ADDRESS_LOOKUP: "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Otherwise, under `uv run`, Ray copies the working directory and builds an environment for each worker.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "TUNE_DISABLE_AUTO_INIT": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    # Tune's own handler makes an interrupted run look finished.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # The shards are the record, so Tune's snapshots would only cost time.
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
}
# Ray puts sockets some 70 characters below its folder, a socket's path may have 103, and Ray splits
# some of its command lines at spaces.
_SUITABLE_FOLDER = r"[\w/.-]{1,18}"


@contextmanager
def ray_session() -> Iterator[Path]:
    """Enter this before Ray is imported. Yields a scratch folder, and shuts Ray down on the way out."""
    if "ray" in sys.modules and os.environ.get(NO_ADDRESS_LOOKUP) != "0":
        raise InputError("Ray was imported before it could be kept off the network; use executor=local")
    os.environ.update(_ENVIRONMENT)
    scratch = _scratch_folder()
    with cleanup_process(scratch), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="ray")
        import ray

        try:
            yield scratch
        finally:
            ray.shutdown()


def init(**options: Any) -> None:
    import ray

    on_terminate = signal.getsignal(signal.SIGTERM)
    ray.init(logging_level=logging.CRITICAL, log_to_driver=False, **options)
    signal.signal(signal.SIGTERM, on_terminate)


def _scratch_folder() -> Path:
    for parent in (os.environ.get("TMPDIR", ""), "/tmp", "/var/tmp", "/dev/shm"):
        if re.fullmatch(_SUITABLE_FOLDER, parent, re.ASCII) and parent.startswith("/"):
            with suppress(OSError):
                return Path(tempfile.mkdtemp(prefix="tm-", dir=parent))
    raise InputError("Ray cannot write to /tmp; set TMPDIR to a folder whose path has at most 18 characters")
