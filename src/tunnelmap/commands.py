"""The arguments of each of the commands, and what it does with them."""

import argparse
import json
import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn

from tunnelmap.checks import InputError, InputWarning, checked_path, whole
from tunnelmap.models.exchange import checked_half_width, read_records
from tunnelmap.models.meaning import at_level, checked_level
from tunnelmap.models.network import Network
from tunnelmap.proofs.intake import as_network
from tunnelmap.proofs.judge import check_judgeable
from tunnelmap.proofs.queries import verdict
from tunnelmap.schema import MAX_DIM

_SWEEP_HELP = """examples:
  tunnelmap sweep +grid=alpha
  tunnelmap sweep 'model.alpha=[0.1,1,10]' 'model.depth=[5,10]' seeds=256 out=runs/mine
  tunnelmap sweep +grid=alpha data=file data.path=points.csv model.activation=relu
  tunnelmap sweep +grid=alpha model.block=mine.Gate model.args.hidden=4
  tunnelmap sweep 'model.depth=[5,10,20]' 'model.delta=1/sqrt(depth)' executor=local
  tunnelmap sweep -m model.alpha=0.1,1,10 'train.weight_decay=range(0,0.03,0.01)'
  tunnelmap sweep +grid=alpha refine=alpha refine_width=0.05
  tunnelmap sweep +grid=phase dry_run=true
  tunnelmap sweep +grid=phase shard=3/8
  tunnelmap sweep +grid=phase cluster.address=head:6379

A list is an axis, and a number may be a formula in other settings.
The same command again resumes a study; more seeds or values extend it."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _path(text: str) -> Path:
    return checked_path("DIR", text)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="tunnelmap", description="Measure how often narrow ResNets fail through a tunnel.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    sweep = commands.add_parser(
        "sweep",
        help="train and judge a grid of networks",
        epilog=_SWEEP_HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        add_help=False,
    )
    sweep.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    sweep.add_argument("-h", "--help", action="store_true", help="show this, the presets and every setting")
    sweep.add_argument(
        "-m", "--multirun", action="store_true", help="accepted: a=1,2 is an axis with or without it"
    )
    sweep.add_argument("-c", "--cfg", choices=["job"], help="print the composed settings, and run nothing")
    sweep.add_argument("-p", "--package", metavar="GROUP", help="with --cfg, print only this group")
    sweep.add_argument("--resolve", action="store_true", help="with --cfg, work out what no axis changes")
    sweep.add_argument(
        "-cd", "--config-dir", type=_path, metavar="DIR", help="more config groups, as DIR/grid/"
    )
    sweep.add_argument("-cn", "--config-name", metavar="NAME", help="a file in that folder to start from")
    sweep.set_defaults(run=_sweep, usage=sweep.format_help)
    tune = commands.add_parser(
        "tune",
        help="search some settings for each cell, and measure the best on fresh seeds",
        epilog="example: tunnelmap tune model.alpha=0.01 'search.train.lr=loguniform(1e-3,1)' trials=40",
    )
    tune.add_argument(
        "settings",
        nargs="*",
        metavar="KEY=VALUE",
        help="those of sweep, search.NAME=RANGE, trials and search_seeds",
    )
    tune.set_defaults(run=_tune)
    merge = commands.add_parser("merge", help="join study folders, such as the parts of shard=3/8")
    merge.add_argument("folders", nargs="+", type=_path, metavar="DIR")
    merge.add_argument("--out", required=True, type=_path, metavar="DIR", help="a new or an existing study")
    merge.add_argument("--wandb", choices=("offline", "online", "disabled"), help="default: offline")
    merge.set_defaults(run=_merge)
    report = commands.add_parser(
        "report", help="write a study's page, PDF figures, LaTeX tables and CSV files"
    )
    report.add_argument("folder", type=_path, metavar="DIR")
    report.set_defaults(run=_report)
    explore = commands.add_parser("explore", help="browse a study, from its phase diagram down to one proof")
    explore.add_argument(
        "folder", nargs="?", type=_path, metavar="DIR", help="default: the published results"
    )
    explore.add_argument(
        "--port", default="8731", help="on this machine alone (default: 8731; 0: any free one)"
    )
    explore.set_defaults(run=_explore)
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
    check = commands.add_parser("check", help="verify a study's verdicts again, with a separate checker")
    check.add_argument("folder", type=_path, metavar="DIR")
    check.add_argument(
        "--sample", default="100", metavar="N", help="how many to take at random (default: 100)"
    )
    check.add_argument("--seed", default="0", help="of that choice (default: 0)")
    check.add_argument("--all", action="store_true", help="take every verdict")
    check.set_defaults(run=_check)
    bench = commands.add_parser("bench", help="time the engines, the verdicts and a whole sweep")
    bench.add_argument("--quick", action="store_true", help="only check that it runs; too short to measure")
    either = bench.add_mutually_exclusive_group()
    either.add_argument("--gpu", action="store_true", help="check and time the GPU's kernels instead")
    either.add_argument(
        "--against", type=_path, metavar="DIR", help="the src folder of another release to time"
    )
    bench.set_defaults(run=_bench)
    return parser


def _sweep(arguments: argparse.Namespace) -> None:
    if arguments.help:
        from tunnelmap.config import manual

        print(f"{arguments.usage()}\n{manual.help_text(arguments.config_dir)}")
        return
    from tunnelmap.config import compose, grid

    if not arguments.cfg and (arguments.package or arguments.resolve):
        raise InputError("--package and --resolve need --cfg job")
    config = compose.composed(arguments.settings, folder=arguments.config_dir, name=arguments.config_name)
    if arguments.cfg:
        values = grid.resolved(config.values) if arguments.resolve else config.values
        print(config._replace(values=values).as_yaml(arguments.package), end="")
        return
    from tunnelmap.running.run import print_result, sweep_of

    if result := sweep_of(config):
        print_result(result)


def _tune(arguments: argparse.Namespace) -> None:
    from tunnelmap.running.tuning import tune

    tune(arguments.settings)


def _merge(arguments: argparse.Namespace) -> None:
    from tunnelmap.running.merge import merge
    from tunnelmap.running.settings import wandb_mode

    merge(arguments.folders, arguments.out, wandb_mode(arguments.wandb or "offline", bool(arguments.wandb)))


def _report(arguments: argparse.Namespace) -> None:
    from tunnelmap.analysis.report.build import report

    print(report(arguments.folder))


def _explore(arguments: argparse.Namespace) -> None:
    port = whole("--port", arguments.port, 0, 65535)
    from tunnelmap.explorer.server import explore

    explore(arguments.folder, port)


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
    first_lines: dict[str, int] = {}
    for line, record in records:
        try:
            with warnings.catch_warnings(record=True) as notes:
                warnings.simplefilter("always", InputWarning)
                network = as_network(record if is_onnx else Network.from_dict(record), dim, box=box)
            for note in notes:
                first_lines.setdefault(str(note.message), line)
            check_judgeable(network)
            at_level(network, level, "--level")
            networks.append((line, network))
        except InputError as error:
            raise InputError(f"{arguments.file}{f', line {line}' * (not is_onnx)}: {error}") from None
    if not networks:
        raise InputError(f"{arguments.file} holds no networks")
    for message, line in first_lines.items():
        warnings.warn(f"{arguments.file}, from line {line}: {message}", InputWarning, stacklevel=1)
    for line, network in networks:
        result = {name: x for name, x in asdict(verdict(network, level=level)).items() if x != ""}
        # JSON has no infinity, so a bound that says nothing is null.
        barrier = result["barrier"] and [x if math.isfinite(x) else None for x in result["barrier"]]
        print(json.dumps({"line": line, **result, "barrier": barrier}), flush=True)


def _check(arguments: argparse.Namespace) -> None:
    from tunnelmap.running.checking import check_study

    sample, seed = (
        whole("--sample", arguments.sample, 1, 2**53),
        whole("--seed", arguments.seed, 0, 2**32 - 1),
    )
    check_study(arguments.folder, None if arguments.all else sample, seed)


def _bench(arguments: argparse.Namespace) -> None:
    if arguments.gpu:
        from tunnelmap.bench.gpu import bench_gpu

        bench_gpu(arguments.quick)
    else:
        from tunnelmap.bench.report import bench

        bench(arguments.quick, arguments.against)


def parsed(argv: Sequence[str] | None) -> argparse.Namespace:
    """Hydra's users put options between the overrides, where argparse leaves the later ones over."""
    parser = _parser()
    arguments, rest = parser.parse_known_args(argv)
    if rest and ("settings" not in arguments or any(each.startswith("-") for each in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    getattr(arguments, "settings", []).extend(rest)
    return arguments
