import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.contour import ContourSet
from simulated_study import by_depth, study

import tunnelmap as tm
from tunnelmap.proofs.certificates.certificate import CONDITIONS


@pytest.fixture
def simulated():
    networks = study(0, by_depth(1)).assign(
        test_accuracy=0.9, barrier_low=0.0, barrier_high=1.0, method="quadtree"
    )
    return networks.assign(**dict.fromkeys(CONDITIONS, "not_certified"))


def test_the_contour_passes_through_the_crossovers_and_the_band_around_them(simulated):
    ax = tm.plot_phases(simulated).axes[0]
    band, line = (each.get_paths()[0] for each in ax.collections if isinstance(each, ContourSet))
    for row, found in enumerate(tm.crossovers(simulated).itertuples()):
        at = np.sort(line.vertices[np.isclose(line.vertices[:, 1], row), 0])
        np.testing.assert_allclose(at, np.log10([found.lower, found.upper]), atol=0.005)
        assert band.contains_points([(at[0], row), (at[0] - 0.3, row), (at.mean(), row)]).tolist() == [
            True,
            False,
            False,
        ]


def test_no_contour_passes_between_two_whole_numbers_in_a_row(simulated):
    def lines(depths):
        networks = simulated.query("depth <= 5").replace({"depth": depths})
        return sum(
            isinstance(each, ContourSet) and not each.filled
            for each in tm.plot_phases(networks).axes[0].collections
        )

    assert (lines({5: 4}), lines({5: 3})) == (1, 2)


def test_the_caption_counts_the_other_outcomes_and_the_dots_have_a_key(simulated):
    simulated.loc[[0, 200, 201], "outcome"] = ["unfitted", "undecided", "undecided"]
    simulated.loc[:127, "corners"] = "certified"
    figure = tm.plot_phases(simulated.assign(method="sampled"), "undecided_share")
    cells, dots = figure.axes[0].collections[:2]
    assert cells.get_array()[:3].tolist() == [0, 2 / 128, 0]
    assert np.flatnonzero(dots.get_sizes()).tolist() == [0]
    (legend,) = figure.legends
    assert legend.get_texts()[-1].get_text() == "100% certified"
    assert legend.legend_handles[-1].get_markersize() ** 2 == pytest.approx(dots.get_sizes()[0])
    assert "1 are unfitted, 0 diverged and 2 are undecided" in figure.get_label()
    assert (figure.get_suptitle(), figure.axes[0].get_title()) == (
        "",
        "8,704 verdicts are sampled, not proved",
    )


@pytest.mark.parametrize("metric", ["expressivity", "tunnel_rate"])
def test_more_is_darker(simulated, metric):
    cells = tm.plot_phases(simulated, metric).axes[0].collections[0]
    assert sum(cells.to_rgba(0.0)) > sum(cells.to_rgba(0.5)) > sum(cells.to_rgba(1.0))


def test_a_dense_grid_is_a_smooth_map_unless_a_cell_is_missing(simulated):
    dense = pd.concat(simulated.query("depth == 5").assign(depth=depth) for depth in range(2, 16, 2))
    (image,) = tm.plot_phases(dense).axes[0].images
    rates = tm.rates(dense.query("depth == 2"))["expressivity"]
    row = image.get_array()[0]
    at = np.interp(np.linspace(-2, 2, 17), np.linspace(*image.get_extent()[:2], len(row)), row)
    np.testing.assert_allclose(at, rates, atol=0.02)
    assert not tm.plot_phases(dense.query("depth != 4 or alpha != 1")).axes[0].images
    assert not tm.plot_phases(simulated).axes[0].images


def test_any_two_settings_are_the_sides_and_no_cells_are_pooled(simulated):
    plane = pd.concat(simulated.assign(eps=eps, delta=simulated["alpha"]) for eps in (0.5, 1))
    plane["alpha"] = plane["delta"] / plane["eps"]
    panels = tm.plot_phases(plane, x="delta", y="eps").axes[:-1]
    assert [ax.get_title() for ax in panels] == [f"depth {depth}" for depth in (2, 5, 10, 20)]
    expected = tm.rates(plane.query("depth == 5"), by=["eps", "delta"])["expressivity"]
    assert panels[1].collections[0].get_array().tolist() == expected.tolist()
    assert [ax.get_ylabel() for ax in tm.plot_phases(simulated, x="depth").axes[:-1]] == [
        "channel ratio α = δ/ε"
    ]
    with pytest.raises(tm.InputError, match="x must be a setting that varies"):
        tm.plot_phases(simulated, x="seed")


def test_one_panel_goes_into_axes_of_the_users(simulated):
    figure, (left, right) = pyplot.subplots(1, 2)
    assert tm.plot_phases(simulated, ax=left) is tm.plot_scaling(simulated, ax=right) is figure
    assert (left.get_ylabel(), right.get_xlabel()) == ("depth", "depth L")
    assert "exponent is 1.0" in right.get_label() or "exponent is 0.9" in right.get_label()
    both = pd.concat([simulated.assign(batch_norm=False), simulated.assign(batch_norm=True)])
    for plot in (tm.plot_phases, tm.plot_scaling):
        with pytest.raises(tm.InputError, match="ax has room for 1 combination of batch_norm, got 2"):
            plot(both, ax=left)


def test_panels_follow_the_other_settings(simulated):
    both = pd.concat([simulated.assign(batch_norm=False), simulated.assign(batch_norm=True)[5:]])
    assert [ax.get_title() for ax in tm.plot_phases(both).axes[:-1]] == ["batch norm off", "batch norm on"]
    assert len(tm.plot_phases(both, "tunnel_rate", y="batch_norm").axes) == 4 + 1
    assert len(tm.plot_scaling(both).axes) == 2 * 3
    with pytest.raises(tm.InputError, match=r"y must be a setting that varies \(depth, batch_norm\)"):
        tm.plot_phases(both, y="width")
    with pytest.raises(tm.InputError, match="room for 24 combinations of epochs, got 128"):
        tm.plot_phases(simulated.assign(epochs=simulated["seed"]))
