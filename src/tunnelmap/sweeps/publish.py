"""What a command that writes to a study does with its shards, besides adding to them."""

import logging
import sys
from collections.abc import Callable
from pathlib import Path

from tunnelmap.analysis.stats.estimates import measure_means
from tunnelmap.analysis.stats.frames import has_curves
from tunnelmap.analysis.stats.phases import MAX_MEASURES, phases
from tunnelmap.store.folder import Folder
from tunnelmap.store.study import Study, load
from tunnelmap.store.tables import as_csv
from tunnelmap.sweeps.measuring import warn_of_gaps
from tunnelmap.tracking.panels import FIGURE, HEAT_MAPS


def set_aside(folder: Folder) -> Callable[[Path], None]:
    def move(path: Path) -> None:
        print(
            f"warning: {path} is damaged or no shard. It is now {folder.set_aside(path)}, "
            "and a sweep that asks for its networks trains them again",
            file=sys.stderr,
        )

    return move


def publish(folder: Folder) -> tuple[Study, list[Path]]:
    """Derive the tables and figures from the shards."""
    folder.list_shards()
    study = load(folder.path)
    warn_of_gaps(folder, study)
    with folder.writing("networks.parquet") as file:
        study.networks.to_parquet(file, index=False)
    folder.write("cells.csv", as_csv(study.cells))
    files = _figures(study) if len(study.cells) else {}
    for name, content in files.items():
        folder.write(f"figures/{name}", content)
    return study, [folder.path / "figures" / name for name in files if name.endswith(".png")]


def _figures(study: Study) -> dict[str, bytes]:
    # With a read-only home it does fine on a temporary cache, but says so at length.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    from tunnelmap.analysis.figures.study.labels import in_file_name
    from tunnelmap.analysis.figures.study.plots import phase_figure
    from tunnelmap.analysis.figures.study.rates import rate_figures
    from tunnelmap.analysis.figures.style import files_of, for_files

    with for_files():
        files: dict[str, bytes] = {}
        for page, figure in enumerate(rate_figures(study.cells), 1):
            files |= files_of(FIGURE if page == 1 else f"{FIGURE}-{page}", figure, 150)
        if has_curves(study.networks):
            measures = list(measure_means(study.networks))[:MAX_MEASURES]
            diagram = phases(study.networks, measures=measures)
            for metric, name in (HEAT_MAPS | {x: f"phases-{in_file_name(x)}" for x in measures}).items():
                files |= files_of(name, phase_figure(diagram, metric, study.cells, managed=False), 200)
    return files
