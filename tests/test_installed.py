"""The built wheel, outside the checkout, with every network call watched."""

import re
import sys
import sysconfig
import zipfile
from ipaddress import ip_address
from pathlib import Path
from types import SimpleNamespace

import pytest
from commands import finish, start
from hosts import ISOLATED, OWN_MOUNTS, after, mounted, works
from problems import ROOT

import tunnelmap as tm

pytestmark = pytest.mark.slow

TRACED = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=bind,connect,sendto,sendmsg,sendmmsg", "-o"]
MISLEADING = {
    **dict.fromkeys(["TUNNELMAP_CACHE_DIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "PYTHONPATH"], ""),
    "PYTHONIOENCODING": "ascii",
    "RAY_ADDRESS": "127.0.0.1:9",
    "RAY_REDIS_ADDRESS": "127.0.0.1:9",
    "SLURM_CPUS_PER_TASK": "1",
    "OMPI_COMM_WORLD_SIZE": "4",
    "WORLD_SIZE": "4",
    "LOCAL_RANK": "3",
    "WANDB_DIR": "/nowhere",
    "https_proxy": "http://127.0.0.1:9",
}


def endpoints(trace):
    pattern = r'port=htons\((\d+)\).*?(?:inet_addr\(|inet_pton\(AF_INET6, )"(?:::ffff:)?([^"]+)"'
    return {(ip_address(address), int(port)) for port, address in re.findall(pattern, trace)}


def outside(trace):
    """A name lookup counts too, even through a resolver on loopback."""
    return {str(address) for address, port in endpoints(trace) if not address.is_loopback or port == 53}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    finish(start([sys.executable, "-m", "build", "--no-isolation", "--outdir", folder]))
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """A sweep from a fresh environment that borrows this one's libraries, but cannot see the checkout.

    Where namespaces allow, it runs as an unlisted user, with a read-only home and installation and a small
    /dev/shm. It always has an ASCII log, and settings that are meant for others.
    """
    root = tmp_path_factory.mktemp("installed")
    environment, trace = root / "venv", root / "trace"
    work, home, temporary = (root / name for name in ("work", "home", "a long and awkward $TMPDIR"))
    for folder in (work, home, temporary):
        folder.mkdir()
    finish(start([sys.executable, "-m", "venv", "--without-pip", environment]))
    install = ["--python", environment / "bin" / "python", "install", "--no-deps", "--no-index", wheel]
    finish(start([sys.executable, "-m", "pip", *install]))
    (next(environment.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    read_only = [f"mount --bind -o ro '{path}' '{path}'" for path in (home, environment, sys.prefix)]
    stranger = [
        "unshare",
        "--map-user=54321",
        "--map-group=54321",
        "env",
        "-uUSER",
        "-uLOGNAME",
        "-uUSERNAME",
    ]
    cramped = [*OWN_MOUNTS, *after([*read_only, mounted("/dev/shm", "size=64m"), "ulimit -n 256"], stranger)]
    needs = ((ISOLATED, ISOLATED), ([*TRACED, trace],) * 2, (OWN_MOUNTS, cramped))
    wrappers = [part for need, wrapper in needs if works(need) for part in wrapper]
    trace.unlink(missing_ok=True)
    command = [*wrappers, environment / "bin" / "tunnelmap", "sweep", "+grid=smoke"]
    _, err = finish(start(command, cwd=work, HOME=str(home), TMPDIR=str(temporary), **MISLEADING))
    return SimpleNamespace(work=work, temporary=temporary, trace=trace, err=err)


def test_the_wheel_has_one_package_and_conf_inside_it(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {Path(name).parts[0] for name in names if ".dist-info" not in name} == {"tunnelmap"}
    assert {f"tunnelmap/{path.relative_to(ROOT)}" for path in ROOT.glob("conf/**/*.yaml")} < set(names)


def test_an_installed_sweep_runs_as_a_stranger_in_a_cramped_read_only_container(installed):
    assert all(line.endswith(" left") for line in map(str.strip, installed.err.splitlines()) if line)
    assert len(tm.load(installed.work / "runs" / "smoke").networks) == 48
    assert [path.name for path in installed.work.iterdir()] == ["runs"]
    assert list(installed.work.glob("runs/smoke/wandb/offline-run-*"))
    assert not list(installed.temporary.glob("tunnelmap-*"))


def test_a_sweep_listens_and_connects_on_loopback_alone(installed):
    if not installed.trace.exists():
        pytest.skip("needs strace")
    trace = installed.trace.read_text()
    assert len(endpoints(trace)) > 3, "Ray's own connections must show"
    assert outside(trace) == set()
    assert 9 not in {port for _, port in endpoints(trace)}, "the proxy, or the other Ray, was called"


def test_the_watch_sees_what_it_is_for():
    trace = """
7 connect(3, {sa_family=AF_INET, sin_port=htons(80), sin_addr=inet_addr("192.0.2.1")}, 16) = -1 ENETUNREACH
7 connect(3, {sa_family=AF_INET, sin_port=htons(53), sin_addr=inet_addr("127.0.0.53")}, 16) = 0
7 bind(3, {sa_family=AF_INET6, sin6_port=htons(0), sin6_flowinfo=htonl(0), inet_pton(AF_INET6, "::")}
7 bind(3, {sa_family=AF_INET6, sin6_port=htons(0), inet_pton(AF_INET6, "::ffff:127.0.0.1", &sin6_addr)}"""
    assert outside(trace) == {"192.0.2.1", "127.0.0.53", "::"}
