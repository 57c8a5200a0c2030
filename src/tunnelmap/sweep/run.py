"""A sweep from its command line to its files."""

import io
import json
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import pandas as pd

from tunnelmap.checks import FaultError
from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import cell_columns
from tunnelmap.store.study import load
from tunnelmap.sweep import terminal
from tunnelmap.sweep.compose import composed
from tunnelmap.sweep.plan import Cost, Job, Plan, Training, plan
from tunnelmap.sweep.private_ray import private_ray
from tunnelmap.sweep.provenance import CommandRecord
from tunnelmap.sweep.settings import SweepSettings, checked
from tunnelmap.sweep.tally import Tally
from tunnelmap.sweep.tracking import Tracker


def sweep(arguments: Sequence[str]) -> None:
    config = composed(arguments)
    settings = checked(config)
    folder = Folder(settings.out)
    folder.check_usable()
    if settings.dry_run:
        work, _ = _survey(settings, folder)
        terminal.print_plan(settings, work)
        terminal.print_dry_run(settings, work)
        return
    # JSON has no infinity, and α may be one.
    config = json.loads(json.dumps(config), parse_constant=lambda name: str(float(name)))
    with folder.locked():
        work, tally = _survey(settings, folder)
        with Tracker(settings.wandb_mode, settings.out, config) as tracker:
            folder.prepare(settings.box, settings.cells)
            record = CommandRecord(folder, config, settings.gpus)
            terminal.print_plan(settings, work)
            tracker.log_cells(tally.complete())
            costs, faults = _execute(settings, work, folder, tally, tracker) if work.jobs else ([], [])
            cells, figures = _publish(folder)
            tracker.log_study(cells, figures)
            record.add_costs(costs, tally.done)
            # Tune returns normally whatever became of its trials, so the shards say whether all is done.
            if tally.done < tally.total:
                raise FaultError(
                    f"{tally.total - tally.done:,} networks are missing because trials kept failing "
                    f"({faults[0] if faults else 'Ray gave no cause'}); the rest are stored in {folder.path}"
                )
    own = pd.DataFrame(cell_columns(folder.with_stored_table(cell)) for cell in settings.cells)
    terminal.print_rates(cells.merge(own))
    terminal.print_files(settings)


def _survey(settings: SweepSettings, folder: Folder) -> tuple[Plan, Tally]:
    records = folder.records(settings.box)
    work = plan(settings, folder, records)
    return work, Tally(work, records[work.kept], folder, settings.box)


def _execute(
    settings: SweepSettings, work: Plan, folder: Folder, tally: Tally, tracker: Tracker
) -> tuple[list[Cost], list[str]]:
    costs: list[Cost] = []
    faults: list[str] = []

    def on_result(job: Job, shard: bytes, cost: Cost) -> None:
        folder.add_shard(shard)
        tracker.log_cells(tally.add(shard))
        costs.append(cost)
        progress.advance(job, cost.ended - cost.began, f"{tally.done:,} of {tally.total:,} networks")

    workers = min(settings.workers, len(work.jobs))
    with closing(terminal.Progress(work)) as progress, private_ray(workers, settings.gpus) as scratch:
        from tunnelmap.sweep.tuning import run_trials

        for on_gpu in (False, True):
            if jobs := [job for job in work.jobs if on_gpu == (isinstance(job, Training) and job.on_gpu)]:
                faults += run_trials(jobs, on_gpu, scratch, on_result)
    return costs, faults


def _publish(folder: Folder) -> tuple[pd.DataFrame, list[Path]]:
    """Derive the tables and figures from the shards."""
    from tunnelmap.analysis.rates_figure import rate_figures

    study = load(folder.path)
    folder.write("networks.parquet", study.networks.to_parquet(index=False))
    folder.write("cells.csv", study.cells.to_csv(index=False).encode())
    paths = []
    for page, figure in enumerate(rate_figures(study.cells) if len(study.cells) else (), 1):
        name = "figures/rates.png" if page == 1 else f"figures/rates-{page}.png"
        figure.savefig(content := io.BytesIO(), dpi=150)
        folder.write(name, content.getvalue())
        paths.append(folder.path / name)
    return study.cells, paths
