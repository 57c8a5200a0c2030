import json
import os
import re

import numpy as np
import pandas as pd
import pytest
from commands import cells, sweep_here

from tunnelmap.store.keys import settings_frame
from tunnelmap.store.tables import OUTCOMES, RATES, with_rates
from tunnelmap.tracking import charts, panels
from tunnelmap.tracking.dashboard import dashboard


def grid(*arguments):
    """A cell table with made-up counts."""
    settings = settings_frame(cells(*arguments))
    counts = pd.DataFrame(0, settings.index, [*OUTCOMES, "sampled", "certified"])
    counts[["tunnel", "closed"]] = np.random.default_rng(0).integers(1, 100, (len(settings), 2))
    return pd.concat([settings, with_rates(counts)], axis=1)


def drawn(chart):
    return chart.points.drop_duplicates(["curve", "log10_alpha"])


def test_a_large_grid_is_split_and_each_cell_is_drawn_once_with_its_interval():
    table = grid("+grid=phase")
    split = charts.charts(table, "tunnel_rate")
    assert [chart.points["curve"].nunique() for chart in split] == [5] * 14
    points = pd.concat(chart.points for chart in split)
    visits = points.groupby(["curve", "log10_alpha"])[charts.FIELDS["lineVal"]].agg(list).to_dict()
    assert visits == {
        (
            f"depth {x.depth}, "
            + ", ".join(
                sorted([f"batch norm {'on' if x.batch_norm else 'off'}", f"init scale {x.init_scale:g}"])
            ),
            np.log10(x.alpha),
        ): [x.tunnel_rate, x.tunnel_rate_low, x.tunnel_rate_high, x.tunnel_rate]
        for x in table.itertuples()
    }


@pytest.mark.parametrize(
    ("arguments", "curves", "left_out"),
    [
        ("model.alpha=[0.1,1]", [1], 0),
        ("model.alpha=[0.1,1] model.depth=[2,3] model.batch_norm=[true,false]", [4], 0),
        ("model.alpha=[0.1,1] model.depth=[1,2,3,4,5,6,7]", [4, 3], 0),
        ("model.alpha=[0,0.1,1]", [1], 1),
        ("model.alpha=0", [0], 1),
        (f"model.alpha=[0.1,1] model.depth=[{','.join(map(str, range(1, 101)))}]", [5] * 16, 40),
    ],
    ids=["one", "few", "uneven", "zero", "nothing", "too many"],
)
def test_the_titles_count_the_cells_that_are_left_out(arguments, curves, left_out):
    table = grid(*arguments.split())
    split = charts.charts(table, "expressivity")
    assert [chart.points["curve"].nunique() for chart in split] == curves
    assert sum(len(drawn(chart)) for chart in split) == len(table) - left_out
    for chart in split:
        counts = re.findall(r"(\d+) of (\d+) cells", chart.title)
        assert counts == [(str(left_out), str(len(table)))] * bool(left_out)


def test_sampled_cells_are_curves_of_their_own():
    table = grid("model.alpha=[0.1,1]", "model.depth=[1,2,3,4]")
    table["sampled"] = (table["alpha"] == 1).astype(int)
    assert [chart.points["curve"].nunique() for chart in charts.charts(table, "tunnel_rate")] == [4, 4]


def test_the_dashboard_has_a_panel_for_each_chart_of_a_rate_and_measures_are_split_too(tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", dict(os.environ))
    monkeypatch.setattr(charts, "MAX_CURVES", 1)
    monkeypatch.setattr(charts, "MAX_CHARTS", 2)
    monkeypatch.setattr(panels, "_gallery", lambda _: [])
    _, study = sweep_here(tmp_path, "model.depth=[1,2,3] train.epochs=1 data.train_size=100 seeds=2")
    study.networks["size"] = study.networks["depth"] + study.networks["seed"]
    study.cells["size"] = study.cells["depth"] + 0.5
    logged = panels.panels(study, [])["charts"]
    shown = re.findall(
        r'"tableKey", [^}]*?"value": "([^"]+)_table"', json.dumps(json.loads(dashboard(None, None, True)))
    )
    assert set(shown) == {f"{rate}_against_alpha{end}" for rate in RATES for end in ("", "-02")}
    assert set(logged) - set(shown) == {"size_against_alpha", "size_against_alpha-02"}
    assert set(shown) < set(logged)
    mean, low, high, _ = (row[-1] for row in logged["size_against_alpha-02"]["table"]["data"])
    assert low < mean == 2.5 < high
