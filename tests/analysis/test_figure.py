import io

import numpy as np
import pandas as pd
import pytest

from tunnelmap.analysis.figures.study.rates import rate_figures
from tunnelmap.config.compose import composed
from tunnelmap.store.keys import cell_columns
from tunnelmap.store.tables import OUTCOMES, with_rates
from tunnelmap.sweeps.planning.settings import checked


def cells_of(arguments):
    cells = pd.DataFrame(map(cell_columns, checked(composed(arguments.split())).cells)).assign(box=2.5)
    counts = np.random.default_rng(0).integers(1, 500, (len(cells), len(OUTCOMES)))
    return cells.join(with_rates(pd.DataFrame(counts, columns=OUTCOMES).assign(sampled=0, certified=0)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "label"),
    [
        ("+grid=alpha", "α"),
        ("+grid=phase", "α"),
        ("seeds=1", "α"),
        ("model.alpha=[0,0.1,1,inf]", "α"),
        ("model.alpha=[0,inf]", "α"),
        ("model.alpha=[0.1,1] model.eps=[1,2]", "α"),
        ("model.eps=[1,2] model.delta=[1,2]", "α"),
        ("model.alpha=1 model.eps=[1,2,30]", "ε"),
        ("model.depth=range(2,8) train.protocol=[plain,rollback]", "depth"),
        ("model.batch_norm=[true,false]", "batch norm"),
        ("model.block=[outer,canonical] model.activation=[tanh,relu,abs]", "activation"),
        ("data=ball data.dim=[2,3,4]", "dim"),
    ],
)
def test_each_cell_is_drawn_once_with_its_interval(arguments, label):
    cells = cells_of(arguments)
    figures = list(rate_figures(cells))
    figures[0].savefig(io.BytesIO(), dpi=30)
    for column, rate in enumerate(("tunnel_rate", "expressivity")):
        axes = [ax for figure in figures for ax in figure.axes[column::2]]
        assert all(label in ax.get_xlabel() for ax in axes)
        lines = [line for ax in axes for line in ax.lines]
        assert sorted(y for line in lines for y in line.get_ydata()) == sorted(cells[rate])
        assert all(
            (np.diff(line.get_xdata()) > 0).all() and np.isfinite(line.get_xdata()).all() for line in lines
        )
        bars = [tuple(bar[:, 1]) for ax in axes for each in ax.collections for bar in each.get_segments()]
        assert sorted(bars) == sorted(zip(cells[f"{rate}_low"], cells[f"{rate}_high"], strict=True))


def test_the_figure_says_when_verdicts_are_sampled():
    cells = cells_of("model.alpha=[1,2]")
    assert "sampled" not in next(rate_figures(cells)).get_label()
    figure = next(rate_figures(cells.assign(sampled=7)))
    assert all(
        "14 verdicts are sampled, not proved" in x for x in (figure.get_label(), figure.axes[0].get_title())
    )
