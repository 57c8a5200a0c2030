import io
from dataclasses import replace

import numpy as np
import pytest
from matplotlib import pyplot
from PIL import Image
from problems import FIXTURES, changed, fitted, line, random_network, well

import tunnelmap as tm


def drawn(ax):
    ax.get_figure().savefig(io.BytesIO(), dpi=20)
    return {artist.get_label(): artist for artist in (*ax.lines, *ax.collections, *ax.patches)}


def test_the_map_shows_the_evidence_the_data_and_the_critical_points():
    net, points = well(2, 2), np.array([[0.0, 1], [2, 2], [1, 2]])
    ax = tm.plot(net, data=(points, [False, True, True])).axes[0]
    parts = drawn(ax)
    assert np.array_equal(parts["escape path"].get_xydata(), tm.verdict(net).evidence.path)
    assert np.array_equal(parts["class 1"].get_offsets(), points[1:])
    assert np.allclose(parts["minimum"].get_offsets(), [[0, 0]])
    assert "tunnel, barrier -0." in ax.get_title()
    assert "enclosing loop" in drawn(tm.plot(net, level=-1).axes[0])


def test_on_xor_the_map_shows_where_a_saddle_counts():
    disc = drawn(tm.plot(replace(well(2, 1), goal="saddle")).axes[0])["where a saddle counts"]
    assert (disc.center, disc.radius) == ((0, 0), 0.25)


def test_a_users_names_are_text_in_their_own_units():
    net = tm.load(FIXTURES / "format-2").network(data="file", seed=0)
    _, (_, ax) = pyplot.subplots(1, 2)
    tm.plot(replace(net, data=net.data._replace(axis_names=(r"$\nonsense$", ""))), ax=ax)
    assert "class ore" in drawn(ax)
    assert ax.get_xlim() == pytest.approx((98.5, 161.5), abs=1)


@pytest.mark.parametrize(
    ("net", "words"),
    [
        (well(3, 0.5), "decision surface"),
        (well(4, 0.5), "slice"),
        (changed(well(2, 1), b_out=np.nan), "diverged"),
        (changed(well(2, 1), w_out=[0] * 4), "unfitted"),
        (fitted(random_network(0, activation="relu")), "relu"),
        (replace(well(2, 1), activation="torch.atan"), "sampled, not proved"),
    ],
)
def test_the_caption_says_what_is_shown_and_the_image_only_the_verdict(net, words):
    figure = tm.plot(net)
    drawn(figure.axes[0])
    assert words in figure.get_label()
    assert figure.axes[0].get_title().startswith(tm.verdict(net).outcome)
    assert ("not proved" in figure.axes[0].get_title()) == ("not proved" in words)


def test_a_window_is_computed_anew():
    net, window = well(2, 2), ((0.3, 0.3 + 1e-9), (-1e-9, 0))
    ax = tm.plot(net, window=window).axes[0]
    assert (ax.get_xlim(), ax.get_ylim()) == window
    assert ax.collections[0].get_array()[0, [0, -1]].tolist() == pytest.approx(
        net.logit([[0.3, -1e-9], [0.3 + 1e-9, -1e-9]]), abs=1e-14
    )
    for wrong in ([0, 1], ((1, 0), (0, 1)), ((1, 1 + 1e-15), (0, 1)), ((0, np.nan), (0, 1)), "all"):
        with pytest.raises(tm.InputError, match="window"):
            tm.plot(net, window=wrong)


def test_a_layer_and_a_history_go_into_axes_of_the_users():
    history = tm.load(FIXTURES / "format-2").history(data="file", seed=0)
    figure, (left, right) = pyplot.subplots(1, 2)
    assert tm.plot_layers(random_network(0), [2], ax=left) is tm.plot(history, ax=right) is figure
    assert (left.get_title(), right.get_xlabel(), len(figure.axes)) == ("block 2", "epoch", 2)
    assert ("fold" in left.get_label(), figure.get_label()) == (True, "")
    with pytest.raises(tm.InputError, match="room for one layer"):
        tm.plot_layers(random_network(0), ax=left)


def test_the_three_panels_of_one_dimension():
    net = line([-4, 1], delta=0.5)
    fit, parameters, derivatives = map(drawn, tm.plot(net).axes)
    x, y = fit["network"].get_data()
    assert np.array_equal(y, net.logit(x[:, None]))
    assert parameters["W"].get_offsets().tolist() == [[1, -4], [2, 1]]
    assert parameters["W admits a critical point"].get_bbox().ymax == pytest.approx(-2)
    assert derivatives["block 1"].get_ydata() == pytest.approx(1 - 2 / np.cosh(4 * x) ** 2)
    assert len(derivatives["critical point"].get_offsets()) == 2


def test_folds_are_marked_where_a_block_turns_back():
    plane = {"input_layer": False, "w_in": np.eye(2), "b_in": [0, 0], "b": np.zeros((2, 2))}
    net = changed(random_network(0, depth=2), w=[[[0.5, 0], [0, 0]], [[-2, 0], [0, 0]]], **plane)
    panels = list(map(drawn, tm.plot_layers(net).axes))
    assert ["fold: det J = 0" in panel for panel in panels] == [False, False, True]
    turn = np.arccosh(np.sqrt(2)) / 2
    folds = np.vstack(panels[2]["fold: det J = 0"].get_segments())
    assert abs(folds[:, 0]) == pytest.approx(np.tanh(2 * turn) - turn, abs=1e-3)
    assert tm.plot_layers(random_network(0, width=4), [2]).axes[1].get_xlabel() == "principal axis 1"


def test_a_history_is_drawn_and_animated(tmp_path):
    history = tm.load(FIXTURES / "format-2").history(data="file", seed=0)
    assert np.array_equal(drawn(tm.plot(history).axes[0])["test"].get_ydata(), history["test_loss"])
    tm.animate(history, tmp_path / "training.gif")
    assert Image.open(tmp_path / "training.gif").n_frames == 3
    with pytest.raises(tm.InputError, match=r"ends in \.gif"):
        tm.animate(history, tmp_path / "training.mp4")
    with pytest.raises(tm.InputError, match=r"Study\.history"):
        tm.plot(history[:0])


def test_three_dimensions_are_drawn_in_three_and_a_slice_dashes_what_lies_off_it():
    tunnel = changed(well(3, 0.5), w_out=well(3, 0.5).w_out * [1, 1, 1, 1, 0, 0])
    tunnel = changed(tunnel, b_out=tunnel.b_out - float(tunnel.logit([[0, 0, 0]])[0]) - 0.05)
    path = tm.verdict(tunnel).evidence.path
    space, along = tm.plot(tunnel).axes
    (line,) = (x for x in space.lines if x.get_label() == "escape path")
    np.testing.assert_array_equal(np.transpose(line.get_data_3d()), path)
    assert along.lines[-1].get_ydata().max() < 0
    flat = tm.plot(tunnel, through=[None, None, 0.5]).axes[0]
    assert [text.get_text() for text in flat.texts] == ["slice at $x_3$ = 0.5"]
    assert {x.get_linestyle() for x in flat.lines if "escape path" in x.get_label()} == {"--"}
