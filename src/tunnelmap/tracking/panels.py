"""What a W&B run carries at its end. The dashboard's panels refer to these keys."""

import io
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tunnelmap.analysis.stats.estimates import measure_means
from tunnelmap.analysis.stats.phases import MAX_MEASURES
from tunnelmap.checks import InputError
from tunnelmap.store.study import Study
from tunnelmap.store.tables import RATES, curve_axes, varying

TABLE = "cells"
FIGURE = "rates"
GALLERY = "tunnels"
CHARTS = {rate: f"{rate}_against_alpha" for rate in RATES}
HEAT_MAPS = {rate: f"phases-{rate}" for rate in RATES}
# One of W&B's own charts. It has no logarithmic axis, so it is given log10 α.
CHART_KIND = "wandb/lineseries/v0"
CHART_FIELDS = {"step": "log10_alpha", "lineKey": "curve", "lineVal": "rate"}
_TUNNELS = 4


def chart_strings(rate: str) -> dict[str, str]:
    return {"title": rate.replace("_", " ").capitalize(), "xname": "log10 α"}


def panels(study: Study, figures: Sequence[Path]) -> dict[str, Any]:
    import wandb

    from tunnelmap.analysis.figures.labels import in_file_name

    cells = study.cells
    logged: dict[str, Any] = {TABLE: wandb.Table(dataframe=cells)}
    logged |= {path.stem: wandb.Image(str(path)) for path in figures}
    charts = [(rate, key, cells) for rate, key in CHARTS.items()]
    for name, means in islice(measure_means(study.networks).items(), MAX_MEASURES):
        ends = means.drop(columns=["networks", name])
        with_ends = cells.merge(ends) if varying(cells) else cells.join(ends)
        charts.append((name, f"{in_file_name(name)}_against_alpha", with_ends))
    for rate, key, numbers in charts:
        table = wandb.Table(dataframe=_curves(numbers, rate))
        logged[key] = wandb.plot_table(CHART_KIND, table, CHART_FIELDS, chart_strings(rate))
    return logged | ({GALLERY: gallery} if (gallery := _gallery(study)) else {})


def _curves(cells: pd.DataFrame, rate: str) -> pd.DataFrame:
    from tunnelmap.analysis.figures.labels import plain, short

    others = [name for name in curve_axes(cells) if name != "alpha"]
    cells = cells[cells["alpha"].between(0, np.inf, inclusive="neither")].dropna(subset=rate)
    names = [
        ", ".join(
            [*(f"{short(name)} {plain(row[name])}" for name in others), *["sampled"] * (row["sampled"] > 0)]
        )
        or "all"
        for row in cells.to_dict("records")
    ]
    columns = {"log10_alpha": np.log10(cells["alpha"]), "curve": names, "rate": cells[rate]}
    return pd.DataFrame(columns | {end: cells[f"{rate}_{end}"] for end in ("low", "high")})


def _gallery(study: Study) -> list[Any]:
    import wandb
    from PIL import Image

    from tunnelmap.analysis.figures.style import png
    from tunnelmap.analysis.figures.typical import example_figure, typical

    images = []
    # A study may hold an activation that cannot be imported from here.
    with suppress(InputError):
        for example in typical(study, "tunnel", _TUNNELS):
            content = io.BytesIO(png(example_figure(example), 130))
            caption = f"number {example.rank:,} of {example.among:,} tunnels by test loss"
            images.append(wandb.Image(Image.open(content), caption=caption))
    return images
