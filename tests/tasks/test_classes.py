"""Data with more than two labels."""

import numpy as np
import pandas as pd
import pytest
from commands import cells, command_here

import tunnelmap as tm

NAMES = np.array(["ore", "clay", "rock"])


def layered(rng):
    labels = np.arange(450) % 3
    radii, angles = labels + rng.uniform(0, 0.8, 450), rng.uniform(0, 2 * np.pi, 450)
    return np.column_stack([10 + radii * np.cos(angles), radii * np.sin(angles)]), NAMES[labels]


def written(path, respelt=()):
    points, labels = layered(np.random.default_rng(0))
    frame = pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "label": labels})
    frame.loc[frame.index[labels == "rock"][: len(respelt)], "label"] = list(respelt)
    frame.to_csv(path, index=False)
    return "data=file", f"data.path={path}"


@pytest.mark.parametrize("classes", [2, 3, 16])
def test_rings_have_their_radii_and_their_anchors_lie_in_their_class(classes):
    for inner in {0, classes - 2}:
        (cell,) = cells("data=rings", f"data.classes={classes}", f"data.inner={inner}", "model.depth=1")
        rows, unit = cell.task.rows(3), cell.task.box() / 1.05 / (classes - 0.2)
        within = np.hypot(*rows[:, :2].T) / unit - rows[:, 2]
        assert 0 <= within.min() < within.max() <= 0.8
        assert np.ptp(np.bincount(rows[:, 2].astype(int))) <= 1
        assert rows[:, :2].std() == pytest.approx(1, abs=0.02)
        radii = np.hypot(*cell.task.frame().anchors.T) / unit
        np.testing.assert_allclose(radii, inner + 0.4 * bool(inner), atol=1e-4)


def test_noise_moves_labels_to_every_other_class_and_more_noise_moves_the_same():
    clean, some, more = (x.task.draw(0).train[:, 2] for x in cells("data=rings", "data.noise=[0,0.1,0.3]"))
    assert [(each != clean).sum() for each in (some, more)] == [140, 420]
    assert (more == some)[some != clean].all()
    assert len({*zip(clean[more != clean], more[more != clean], strict=True)}) == 6


def test_a_file_and_a_function_agree_and_the_innermost_class_is_asked_about(tmp_path):
    for source in (written(tmp_path / "a.csv"), ["data._target_=tasks.test_classes.layered"]):
        core, ring = (cells(*source, *more)[0].data for more in ([], ["data.inner=CLAY"]))
        assert (core.table.class_names, core.inner_name, ring.inner) == (("clay", "ore", "rock"), "ore", 0)
        assert core.content == ring.content
        assert np.hypot(*(core.anchor_points - [10, 0]).T).max() < 0.8
        assert len(ring.anchor_points) > 4
        assert (abs(np.hypot(*(ring.anchor_points - [10, 0]).T) - 1.4) < 0.4).all()
        with pytest.raises(tm.InputError, match="'rock' is not enclosed by the others"):
            cells(*source, "data.inner=rock")


@pytest.mark.parametrize(
    ("respelt", "why"),
    [
        (["rock."], "much like 'rock'"),
        (["rock."] * 75, "much like"),
        (["rcok"] * 12, "much like 'rock'"),
        (["granite"] * 4, "only 4 of the 450 rows"),
    ],
)
def test_a_mistyped_label_is_refused_unless_it_is_confirmed(tmp_path, respelt, why):
    source = written(tmp_path / "a.csv", respelt)
    with pytest.raises(tm.InputError, match=f"row .*may be mistyped, as .*{why}.*data.classes=4"):
        cells(*source)
    assert cells(*source, "data.classes=4", "data.inner=ore")[0].data.classes == 4
    with pytest.raises(tm.InputError, match=r"data\.classes is 3, but"):
        cells(*source, "data.classes=3")


def test_letter_case_makes_no_class_and_17_labels_are_too_many(tmp_path):
    clean, shouted = (cells(*written(tmp_path / f"{len(x)}.csv", x))[0].data for x in ([], ["ROCK"] * 3))
    assert clean == shouted
    with pytest.raises(tm.InputError, match="must have 2 to 16"):
        cells(*written(tmp_path / "many.csv", [f"kind{k % 15}" for k in range(150)]))


def test_a_sweep_asks_each_class_of_the_same_networks_and_the_checker_agrees(tmp_path, undrawn):
    settings = *written(tmp_path / "a.csv"), "data.inner=[ore,clay]", "model.width=4", "model.depth=1"
    out, _ = command_here(
        "sweep", *settings, "train.epochs=200", "seeds=2", "wandb.mode=disabled", f"out={tmp_path}/s"
    )
    assert "3 classes ['clay', 'ore', 'rock'], inner class 'ore'" in out
    (tmp_path / "a.csv").unlink()
    study = tm.load(tmp_path / "s")
    assert (study.networks["outcome"] == "closed").sum() >= 3
    assert len(tm.compare(study.networks, "inner", "ore", "clay")) == 1
    core, ring = (study.network(inner=name, seed=0) for name in ("ore", "clay"))
    np.testing.assert_array_equal(core.weights, ring.weights)
    assert np.sign([x.logit([[10, 0], [11.4, 0], [12.4, 0]]) for x in (core, ring)]).tolist() == [
        [-1, 1, 1],
        [1, -1, 1],
    ]
    assert ((ring.logit(ring.data.points) >= 0) == ring.data.targets).mean() > 0.95
    assert (tm.shape(core).holes, tm.shape(ring).holes) == (0, 1)
    assert "class clay of 3" in tm.plot(ring).get_label()
    out, _ = command_here("check", tmp_path / "s")
    assert "about the class clay or ore" in out
    assert "4 confirmed" in out
