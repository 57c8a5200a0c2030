"""The `tunnelmap` command."""

import argparse
import io
import json
import math
import os
import signal
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn

from tunnelmap.checks import FaultError, InputError, checked_folder, whole
from tunnelmap.models.exchange import checked_half_width, read_records
from tunnelmap.models.network import Network
from tunnelmap.models.settings import MAX_DIM
from tunnelmap.proofs.intake import as_network, at_level, checked_level
from tunnelmap.proofs.judge import check_judgeable
from tunnelmap.proofs.queries import verdict

_SWEEP_HELP = """examples:
  tunnelmap sweep +grid=alpha
  tunnelmap sweep 'model.alpha=[0.1,1,10]' 'model.depth=[5,10]' seeds=256 out=runs/mine
  tunnelmap sweep +grid=alpha data=file data.path=points.csv model.activation=relu
  tunnelmap sweep +grid=alpha model.block=mine.Gate model.args.hidden=4
  tunnelmap sweep +grid=alpha refine=alpha refine_width=0.05
  tunnelmap sweep +grid=phase dry_run=true
  tunnelmap sweep +grid=phase shard=3/8
  tunnelmap sweep +grid=phase cluster.address=head:6379

presets: smoke, alpha, depth, init, phase, protocol, scope, eps, epochs, box, xor, width
data: circle, xor, parabola, ball, file
model: resnet, ode

A list is an axis. The same command again resumes a study; more seeds or values extend it.
Every setting is described in docs/settings.md."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _path(text: str) -> Path:
    return checked_folder("DIR", text)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="tunnelmap", description="Measure how often narrow ResNets fail through a tunnel.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    sweep = commands.add_parser(
        "sweep",
        help="train and judge a grid of networks",
        epilog=_SWEEP_HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    sweep.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    sweep.set_defaults(run=_sweep)
    merge = commands.add_parser("merge", help="join study folders, such as the parts of shard=3/8")
    merge.add_argument("folders", nargs="+", type=_path, metavar="DIR")
    merge.add_argument("--out", required=True, type=_path, metavar="DIR", help="a new or an existing study")
    merge.add_argument("--wandb", choices=("offline", "online", "disabled"), default="offline")
    merge.set_defaults(run=_merge)
    report = commands.add_parser(
        "report", help="write a study's page, PDF figures, LaTeX tables and CSV files"
    )
    report.add_argument("folder", type=_path, metavar="DIR")
    report.set_defaults(run=_report)
    dashboard = commands.add_parser("dashboard", help="save a W&B workspace for the runs of your sweeps")
    dashboard.add_argument("--entity", help="user or team (default: WANDB_ENTITY, else that of your key)")
    dashboard.add_argument("--project", help="default: WANDB_PROJECT, else tunnelmap")
    dashboard.add_argument("--dry-run", action="store_true", help="print the workspace, and contact nothing")
    dashboard.set_defaults(run=_dashboard)
    paper = commands.add_parser(
        "paper", help="make the figures of the paper and slides anew, and test their claims"
    )
    paper.add_argument(
        "figure", nargs="?", metavar="figure=NAME", help="draw only this one, such as figure=16"
    )
    paper.add_argument("--out", type=_path, default="runs/paper", metavar="DIR", help="default: runs/paper")
    paper.set_defaults(run=_paper)
    judge = commands.add_parser("verdict", help="judge the networks of a JSON Lines file, or an ONNX model")
    judge.add_argument("file", type=Path, help="one network a line, in the exchange format, or FILE.onnx")
    judge.add_argument("--box", help="half-width of the domain (default: each network's own, else 2.5)")
    judge.add_argument("--level", help="the region is where the output is below this (default: a logit of 0)")
    judge.add_argument("--dim", help="the input dimension, where an ONNX file leaves it open")
    judge.set_defaults(run=_verdict)
    bench = commands.add_parser("bench", help="time the engines, the verdicts and a whole sweep")
    bench.add_argument("--quick", action="store_true", help="only check that it runs; too short to measure")
    bench.add_argument(
        "--against", type=_path, metavar="DIR", help="the src folder of another release to time"
    )
    bench.set_defaults(run=_bench)
    return parser


def _sweep(arguments: argparse.Namespace) -> None:
    from tunnelmap.running.run import sweep

    sweep(arguments.settings)


def _merge(arguments: argparse.Namespace) -> None:
    from tunnelmap.running.merge import merge

    merge(arguments.folders, arguments.out, arguments.wandb)


def _report(arguments: argparse.Namespace) -> None:
    from tunnelmap.analysis.report.build import report

    print(report(arguments.folder))


def _dashboard(arguments: argparse.Namespace) -> None:
    from tunnelmap.tracking.dashboard import dashboard

    print(dashboard(arguments.entity, arguments.project, arguments.dry_run))


def _paper(arguments: argparse.Namespace) -> None:
    from tunnelmap.paper.run import paper

    print(paper(arguments.out, arguments.figure and arguments.figure.removeprefix("figure=")))


def _verdict(arguments: argparse.Namespace) -> None:
    box = None if arguments.box is None else checked_half_width("--box", arguments.box)
    level = None if arguments.level is None else checked_level("--level", arguments.level)
    dim = None if arguments.dim is None else whole("--dim", arguments.dim, 1, MAX_DIM)
    is_onnx, networks = arguments.file.suffix.lower() == ".onnx", []
    records: Iterable[tuple[int, Any]] = read_records(arguments.file)
    if is_onnx:
        records = [(1, Network.from_onnx(arguments.file, dim=dim))]
    for line, record in records:
        try:
            network = as_network(record if is_onnx else Network.from_dict(record), dim, box=box)
            check_judgeable(network)
            at_level(network, level, "--level")
            networks.append((line, network))
        except InputError as error:
            raise InputError(f"{arguments.file}{f', line {line}' * (not is_onnx)}: {error}") from None
    if not networks:
        raise InputError(f"{arguments.file} holds no networks")
    for line, network in networks:
        result = {name: x for name, x in asdict(verdict(network, level=level)).items() if x != ""}
        # JSON has no infinity, so a bound that says nothing is null.
        barrier = result["barrier"] and [x if math.isfinite(x) else None for x in result["barrier"]]
        print(json.dumps({"line": line, **result, "barrier": barrier, "box": network.box}), flush=True)


def _bench(arguments: argparse.Namespace) -> None:
    from tunnelmap.bench.report import bench

    bench(arguments.quick, arguments.against)


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 1 a fault, 2 bad input, 128 + the signal when interrupted."""
    interrupted_by: int = signal.SIGINT

    def terminate(number: int, _: object) -> NoReturn:
        # Noted here, because Ray replaces a KeyboardInterrupt that meets it with a bare one.
        nonlocal interrupted_by
        interrupted_by = number
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, terminate)
    # A closed terminal, unless nohup says to go on.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        signal.signal(signal.SIGHUP, terminate)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A batch job's log may be ASCII, and a path need not be text at all.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = _parser().parse_args(argv)
        arguments.run(arguments)
    except KeyboardInterrupt:
        print("\ninterrupted; a sweep resumes when you run the same command again", file=sys.stderr)
        return 128 + interrupted_by
    except BrokenPipeError:
        # The reader has what it wanted, as `head` does. Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (InputError, FaultError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return 0
