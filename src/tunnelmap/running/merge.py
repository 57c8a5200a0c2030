"""`tunnelmap merge`: one study, with its tables and one W&B run, from several folders."""

import sys
from collections.abc import Sequence
from pathlib import Path

from tunnelmap.running import terminal
from tunnelmap.running.publish import publish, set_aside
from tunnelmap.store.folder import Folder
from tunnelmap.store.losses import warn_of_lost_shards
from tunnelmap.store.merge import companions, copy_into, gaps, joint_manifest
from tunnelmap.tracking.tracker import Tracker


def merge(paths: Sequence[Path], out: Path, wandb_mode: str) -> None:
    target, sources = Folder(out), [Folder(path) for path in paths]
    target.check_usable()
    # Before the lock, which makes the folder.
    joint_manifest(sources)
    files = companions(target, [*sources, *[target] * target.is_study()], _leave_out)
    with target.locked():
        manifest = joint_manifest([*sources, *[target] * target.is_study()])
        with Tracker(wandb_mode, out, {"merged": [path.name for path in paths]}) as tracker:
            warn_of_lost_shards(target)
            target.write_manifest(**manifest)
            for name, path in files.items():
                target.write(name, path.read_bytes())
            target.records(manifest["box"], columns=(), on_damage=set_aside(target))
            for source in sources:
                copy_into(target, source, _leave_out)
            missing = gaps(target)
            study, figures = publish(target)
            tracker.log_cells(study.cells)
            tracker.log_study(study, figures)
    terminal.print_merged(study.cells, missing)
    terminal.print_files(out, wandb_mode)


def _leave_out(path: Path) -> None:
    print(f"warning: {path} is damaged or foreign, and is left out", file=sys.stderr)
