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
from hosts import ISOLATED, works
from problems import ROOT

import tunnelmap as tm

TRACED = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=bind,connect,sendto,sendmsg,sendmmsg", "-o"]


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
    """A sweep from a fresh environment that borrows this one's libraries, but cannot see the checkout."""
    root = tmp_path_factory.mktemp("installed")
    environment, work, home, trace = root / "venv", root / "work", root / "home", root / "trace"
    work.mkdir()
    home.mkdir()
    finish(start([sys.executable, "-m", "venv", environment]))
    finish(start([environment / "bin" / "pip", "install", "--no-deps", "--no-index", wheel]))
    (next(environment.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    wrappers = [part for wrapper in (ISOLATED, [*TRACED, trace]) if works(wrapper) for part in wrapper]
    trace.unlink(missing_ok=True)
    command = [*wrappers, environment / "bin" / "tunnelmap", "sweep", "+grid=smoke"]
    finish(
        start(command, cwd=work, HOME=str(home), XDG_CACHE_HOME="", XDG_CONFIG_HOME="", NUMBA_CACHE_DIR="")
    )
    return SimpleNamespace(work=work, home=home, trace=trace)


def test_the_wheel_has_one_package_and_conf_inside_it(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {Path(name).parts[0] for name in names if ".dist-info" not in name} == {"tunnelmap"}
    assert {f"tunnelmap/{path.relative_to(ROOT)}" for path in ROOT.glob("conf/**/*.yaml")} < set(names)


def test_an_installed_sweep_writes_its_study_and_caches_alone(installed):
    assert len(tm.load(installed.work / "runs" / "smoke").networks) == 48
    assert [path.name for path in installed.work.iterdir()] == ["runs"]
    written = {
        path.relative_to(installed.home).parts[:2] for path in installed.home.rglob("*") if path.is_file()
    }
    assert {name for _, name in written} <= {"tunnelmap", "matplotlib", "fontconfig", "Caches"}


def test_a_sweep_listens_and_connects_on_loopback_alone(installed):
    if not installed.trace.exists():
        pytest.skip("needs strace")
    trace = installed.trace.read_text()
    assert len(endpoints(trace)) > 3, "Ray's own connections must show"
    assert outside(trace) == set()


def test_the_watch_sees_what_it_is_for():
    trace = """
7 connect(3, {sa_family=AF_INET, sin_port=htons(80), sin_addr=inet_addr("192.0.2.1")}, 16) = -1 ENETUNREACH
7 connect(3, {sa_family=AF_INET, sin_port=htons(53), sin_addr=inet_addr("127.0.0.53")}, 16) = 0
7 bind(3, {sa_family=AF_INET6, sin6_port=htons(0), sin6_flowinfo=htonl(0), inet_pton(AF_INET6, "::")}
7 bind(3, {sa_family=AF_INET6, sin6_port=htons(0), inet_pton(AF_INET6, "::ffff:127.0.0.1", &sin6_addr)}"""
    assert outside(trace) == {"192.0.2.1", "127.0.0.53", "::"}
