"""`tunnelmap merge`: one study, with its tables and one W&B run, from several folders."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from tunnelmap.commands.arguments import folder_path
from tunnelmap.store.folder import Folder
from tunnelmap.store.merge import companions, copy_into, gaps, joint_manifest
from tunnelmap.store.repair import warn_of_lost_shards
from tunnelmap.store.sources import add_sources, joint_sources
from tunnelmap.sweeps import terminal
from tunnelmap.sweeps.planning.settings import wandb_mode
from tunnelmap.sweeps.publish import publish, set_aside
from tunnelmap.tracking.tracker import Tracker


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=folder_path, metavar="DIR")
    parser.add_argument(
        "--out", required=True, type=folder_path, metavar="DIR", help="a new or an existing study"
    )
    parser.add_argument("--wandb", choices=("offline", "online", "disabled"), help="default: offline")


def run(arguments: argparse.Namespace) -> None:

    _merge(arguments.folders, arguments.out, wandb_mode(arguments.wandb or "offline", bool(arguments.wandb)))


def _merge(paths: Sequence[Path], out: Path, mode: str) -> None:
    target, sources = Folder(out), [Folder(path) for path in paths]
    target.check_usable()
    # Before the lock, which makes the folder.
    joint_manifest(sources)
    files = companions(target, [*sources, *[target] * target.is_study()], _leave_out)
    of_the_code = joint_sources([target, *sources])
    with target.locked():
        manifest = joint_manifest([*sources, *[target] * target.is_study()])
        with Tracker(mode, out, {"merged": [path.name for path in paths]}) as tracker:
            warn_of_lost_shards(target)
            target.write_manifest(**manifest)
            for name, path in files.items():
                target.write(name, path.read_bytes())
            add_sources(target, of_the_code)
            target.records(manifest["box"], columns=(), on_damage=set_aside(target))
            for source in sources:
                copy_into(target, source, _leave_out)
            missing = gaps(target)
            study, figures = publish(target)
            tracker.log_cells(study.cells)
            tracker.log_study(study, figures)
    terminal.print_merged(study.cells, missing)
    terminal.print_files(out, mode)


def _leave_out(path: Path) -> None:
    print(f"warning: {path} is damaged or foreign, and is left out", file=sys.stderr)
