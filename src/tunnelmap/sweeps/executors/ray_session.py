"""What both ways of using Ray need: a quiet Ray, a scratch folder, and nothing left behind."""

import logging
import os
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tunnelmap.errors import FaultError, InputError
from tunnelmap.sweeps.executors.cleanup import cleanup_process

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
_SUITABLE_FOLDER = re.compile(r"/[\w/.-]{0,17}", re.ASCII)
_LEAST_FREE_BYTES = 32 * 2**20


def keep_off_the_network() -> None:
    """Call this before Ray is imported."""
    if "ray" in sys.modules and os.environ.get(NO_ADDRESS_LOOKUP) != "0":
        raise InputError("Ray was imported before it could be kept off the network; use executor=local")
    os.environ.update(_ENVIRONMENT)


@contextmanager
def ray_session() -> Iterator[Path]:
    """Enter this before Ray is imported. Yields a scratch folder, and shuts Ray down on the way out."""
    keep_off_the_network()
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

    # Ray's own handlers would end the process with a status of their own, while it starts and afterwards.
    ray._private.utils.set_sigterm_handler = lambda _: None
    ray.init(logging_level=logging.CRITICAL, log_to_driver=False, **options)


def check_room(scratch: Path) -> None:
    """Ray's processes neither start nor fail on a full disk, so the sweep would wait for ever."""
    if shutil.disk_usage(scratch).free < _LEAST_FREE_BYTES // 16:
        raise FaultError(
            f"the disk of {scratch.parent}, where Ray keeps its logs, is full. What is stored is safe; "
            "mend that or set TMPDIR, and run the same command again"
        )


def _scratch_folder() -> Path:
    usual = (os.environ.get("TMPDIR", ""), "/tmp", "/var/tmp", "/dev/shm")
    # Windows has no sockets in files, and so no limit on their paths.
    parents = (
        [tempfile.gettempdir()] if os.name == "nt" else [x for x in usual if _SUITABLE_FOLDER.fullmatch(x)]
    )
    for parent in parents:
        with suppress(OSError):
            if shutil.disk_usage(parent).free >= _LEAST_FREE_BYTES:
                return Path(tempfile.mkdtemp(prefix="tm-", dir=parent))
    raise InputError(
        f"Ray needs {_LEAST_FREE_BYTES // 2**20} MiB in /tmp; set TMPDIR to another folder whose path "
        "has at most 18 characters, or use executor=local"
    )
