"""What a W&B run carries at its end. The dashboard's panels refer to these keys."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from tunnelmap.analysis.stats.estimates import measure_means
from tunnelmap.analysis.stats.phases import MAX_MEASURES
from tunnelmap.analysis.stats.times import histories_if_few
from tunnelmap.errors import InputError
from tunnelmap.store.study import Study
from tunnelmap.store.tables import RATES, cell_table, varying
from tunnelmap.tracking import charts

TABLE, EPOCHS = "cells", "cells_by_epoch"
IN_TIME = "expressivity_by_epoch"
FIGURE = "rates"
GALLERY = "tunnels"
CHARTS = {rate: f"{rate}_against_alpha" for rate in RATES}
HEAT_MAPS = {rate: f"phases-{rate}" for rate in RATES}
_TUNNELS = 4


def panels(study: Study, figures: Sequence[Path]) -> dict[str, Any]:
    """The arguments of `Writer.log_panels`."""
    from tunnelmap.analysis.figures.study.labels import in_file_name
    from tunnelmap.analysis.figures.style import caption_file

    cells = study.cells
    quantities = [(rate, key, cells) for rate, key in CHARTS.items()]
    for name, means in islice(measure_means(study.networks).items(), MAX_MEASURES):
        ends = means.drop(columns=["networks", name])
        with_ends = cells.merge(ends) if varying(cells) else cells.join(ends)
        quantities.append((name, f"{in_file_name(name)}_against_alpha", with_ends))
    tables = {TABLE: _table(cells)}
    if (histories := histories_if_few(study)) is not None:
        epochs = cell_table(histories)
        tables[EPOCHS] = _table(epochs)
        quantities.append(("expressivity", IN_TIME, epochs))
    lines = {
        key: {
            "kind": charts.KIND,
            "fields": charts.FIELDS,
            "strings": charts.strings(chart.title),
            "table": _table(chart.points),
        }
        for name, first_key, numbers in quantities
        for key, chart in zip(charts.keys(first_key), charts.charts(numbers, name), strict=False)
    }
    return {
        "tables": tables,
        "charts": lines,
        "figures": {
            x.stem: (str(x), x.with_name(caption_file(x.stem)).read_text("utf-8").strip()) for x in figures
        },
        "galleries": {GALLERY: gallery} if (gallery := _gallery(study)) else {},
    }


def _table(frame: pd.DataFrame) -> dict[str, Any]:
    return {"columns": list(frame.columns), "data": frame.to_dict("split")["data"]}


def _gallery(study: Study) -> list[tuple[bytes, str]]:
    from tunnelmap.analysis.figures.study.typical import example_figure, typical
    from tunnelmap.analysis.figures.style import for_files, png

    images = []
    # A study may hold an activation that cannot be imported from here.
    with suppress(InputError), for_files():
        for example in typical(study, "tunnel", _TUNNELS):
            figure = example_figure(example)
            images.append((png(figure, 130), str(figure.get_label())))
    return images
