"""What a command that writes to a study does with its shards, besides adding to them."""

import io
import logging
import sys
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from tunnelmap.store.folder import Folder
from tunnelmap.store.study import load


def set_aside(folder: Folder) -> Callable[[Path], None]:
    def move(path: Path) -> None:
        print(
            f"warning: {path} is damaged or no shard. It is now {folder.set_aside(path)}, "
            "and a sweep that asks for its networks trains them again",
            file=sys.stderr,
        )

    return move


def publish(folder: Folder) -> tuple[pd.DataFrame, list[Path]]:
    """Derive the tables and figures from the shards."""
    # With a read-only home it does fine on a temporary cache, but says so at length.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    from tunnelmap.analysis.rates_figure import rate_figures

    study = load(folder.path)
    with folder.writing("networks.parquet") as file:
        study.networks.to_parquet(file, index=False)
    cells = study.cells
    del study
    folder.write("cells.csv", cells.to_csv(index=False).encode())
    paths = []
    for page, figure in enumerate(rate_figures(cells) if len(cells) else (), 1):
        name = "figures/rates.png" if page == 1 else f"figures/rates-{page}.png"
        figure.savefig(content := io.BytesIO(), dpi=150)
        folder.write(name, content.getvalue())
        paths.append(folder.path / name)
    return cells, paths
