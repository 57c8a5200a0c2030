"""Joins a Ray cluster that is already running."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tunnelmap.errors import FaultError, InputError, first_line
from tunnelmap.sweeps.executors.ray_session import NO_ADDRESS_LOOKUP, OBJECT_STORE_BYTES, init, ray_session

_ANSWER_SECONDS = 5
_FIRST_WORKER_SECONDS = 30
_PATIENCE_MINUTES = 10


@contextmanager
def joined(address: str) -> Iterator[Path]:
    """`address` is host:port, or `auto` for the cluster of this machine. Yields a scratch folder."""
    route = None if address == "auto" else _route(address)
    os.environ.setdefault("RAY_py_gcs_connect_timeout_s", str(_ANSWER_SECONDS))
    with ray_session() as scratch:
        from ray._private import services

        try:
            own_ip, head = route or _route(str(services.canonicalize_bootstrap_address("auto")))
        except ConnectionError:
            raise InputError("cluster.address=auto, but no Ray node runs on this machine") from None
        if not _node_ids(address, head) & set(services.find_node_ids()):
            _start_guest_node(head, own_ip, scratch)
        try:
            init(address=head)
        except (ConnectionError, RuntimeError) as error:
            raise InputError(f"cannot use cluster.address={address}: {first_line(error)}") from None
        deadline = time.monotonic() + _FIRST_WORKER_SECONDS
        while not worker_nodes() and time.monotonic() < deadline:
            time.sleep(0.5)
        yield scratch


def worker_nodes() -> list[dict[str, Any]]:
    import ray

    return [node for node in ray.nodes() if node["Alive"] and {"CPU", "GPU"} & node["Resources"].keys()]


class WorkerTimeout:
    """Ray waits for workers without end, and a batch job would spend its whole allowance on that."""

    def __init__(self) -> None:
        self._seen = self._looked = time.monotonic()

    def check(self, resource: str) -> None:
        import ray

        if (now := time.monotonic()) - self._looked < _ANSWER_SECONDS:
            return
        self._looked = now
        if ray.cluster_resources().get(resource):
            self._seen = now
        elif now - self._seen > 60 * _PATIENCE_MINUTES:
            raise FaultError(
                f"the cluster has had no {resource} for {_PATIENCE_MINUTES} minutes; "
                "start a worker node, and run the same command again"
            )


def _route(address: str) -> tuple[str, str]:
    """This machine's IP address as the head sees it, and the head's address in numbers."""
    host, _, port = address.rpartition(":")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), _ANSWER_SECONDS) as connection:
            own, peer = connection.getsockname()[0], connection.getpeername()[0]
            if not _speaks_http2(connection):
                raise _no_head(address)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise InputError(f"cluster.address={address} does not answer: {cause}") from None
    return own, f"[{peer}]:{port}" if ":" in peer else f"{peer}:{port}"


def _speaks_http2(connection: socket.socket) -> bool:
    """As a head does, which answers the greeting with a settings frame. Ray itself would try for minutes."""
    with suppress(OSError):
        connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        return connection.recv(9)[3:4] == b"\x04"
    return False


def _no_head(address: str) -> InputError:
    return InputError(f"cluster.address={address} does not answer as a Ray head; its usual port is 6379")


def _node_ids(address: str, head: str) -> set[str]:
    """Asked in a process of its own, since Ray's client logs at length, or aborts, when it is turned away."""
    code = (
        "import sys; from ray._raylet import GcsClient;"
        "print(*(each.hex() for each in GcsClient(address=sys.argv[1]).get_all_node_info(timeout=5)))"
    )
    try:
        asked = subprocess.run(
            [sys.executable, "-P", "-c", code, head], capture_output=True, text=True, timeout=60
        )
    except subprocess.TimeoutExpired:
        asked = subprocess.CompletedProcess([], 1, "", "")
    if asked.returncode and "auth" in asked.stderr.lower():
        raise InputError(
            f"cluster.address={address} needs the cluster's token in RAY_AUTH_TOKEN or RAY_AUTH_TOKEN_PATH"
        )
    if asked.returncode:
        raise _no_head(address)
    return set(asked.stdout.split())


def _start_guest_node(head: str, own_ip: str, scratch: Path) -> None:
    """A driver needs a node on its own machine. This one takes no work, and ends with the command."""
    options = {
        "address": head,
        "node-ip-address": own_ip,
        "num-cpus": 0,
        "num-gpus": 0,
        "object-store-memory": OBJECT_STORE_BYTES,
        "temp-dir": scratch / "r",
        # Any free ports, in case another sweep runs here.
        "min-worker-port": 0,
        "max-worker-port": 0,
        "dashboard-agent-listen-port": 0,
    }
    command = [sys.executable, "-P", "-m", "ray.scripts.scripts", "start", "--include-log-monitor=false"]
    command += [f"--{name}={value}" for name, value in options.items()]
    # The node keeps its output open, so a pipe would never end.
    log = scratch / "guest.log"
    with log.open("w") as output:
        environment = os.environ | {NO_ADDRESS_LOOKUP: "1"}
        status = subprocess.call(
            command, env=environment, stdout=output, stderr=output, start_new_session=True
        )
    if status:
        cause = " ".join(log.read_text(errors="replace").split())[-300:]
        raise InputError(f"this machine cannot join the cluster at {head}: ...{cause}")
