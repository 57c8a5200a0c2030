import numpy as np
import pytest
from commands import planned, sweep_here

import tunnelmap as tm
from tunnelmap import schema
from tunnelmap.data.settings import DataSettings

RANDOM = np.random.default_rng(0)
POINTS = RANDOM.uniform([100, -3], [160, 3], (600, 2)).round(4)


def near(x, y=0):
    return np.hypot((POINTS[:, 0] - x) / 10, POINTS[:, 1] - y)


TWO_DISCS = np.minimum(near(116), near(144)) < 0.9


def text(
    inner=TWO_DISCS, sep=",", mark=".", header=("x", "y", "label"), names=("0", "1"), end="\n", points=POINTS
):
    rows = [
        [*(f"{x}".replace(".", mark) for x in point), names[not each]]
        for point, each in zip(points, inner, strict=True)
    ]
    return "".join(sep.join(row) + end for row in [header, *rows] if row)


def edited(row, replacement):
    lines = text().splitlines()
    lines[row - 1] = replacement
    return "\n".join(lines)


def per_line(change):
    return "\n".join(change(index, line) for index, line in enumerate(text().splitlines()))


@pytest.fixture
def read(tmp_path):
    def run(content, label=None, inner=None, anchors=None):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        given = schema.Data("file", None, path=str(path), label=label, inner=inner, anchors=anchors)
        return DataSettings.checked(given).table

    return run


@pytest.mark.parametrize(("dim", "radius"), [(2, 2.38), (3, 2.81), (5, 3.44)])
def test_a_ball_is_uniform_in_a_shell_and_standardised(dim, radius):
    data = DataSettings("ball", dim=dim)
    train, test = data.draw(0)
    rows = np.vstack([train, test])
    assert (len(train), len(test), rows[:, -1].sum()) == (1400, 600, 1000)
    assert [*rows[:, :-1].mean(axis=0), *rows[:, :-1].std(axis=0)] == pytest.approx(
        [0] * dim + [1] * dim, abs=1e-5
    )
    assert data.box() == pytest.approx(1.05 * radius, abs=0.006)
    radii = np.linalg.norm(rows[:, :-1], axis=1) / radius
    assert np.quantile(radii[rows[:, -1] == 0], [0.5**dim, 1]) == pytest.approx([0.2, 0.4], abs=0.03)
    median = ((1 + 0.5**dim) / 2) ** (1 / dim)
    assert np.quantile(radii[rows[:, -1] == 1], [0, 0.5, 1]) == pytest.approx([0.5, median, 1], abs=0.05)


def test_xor_and_the_parabola():
    (train, test), (x, y) = DataSettings("xor", 1600).draw(0), DataSettings("parabola", 300, 1).draw(0).test.T
    assert (len(train), len(test), len(x)) == (1600, 400, 300)
    assert (train[:, 2] == (abs(train[:, 1]) >= abs(train[:, 0]))).all()
    assert y == pytest.approx(x**2, abs=1e-6)
    assert np.quantile([*x, *train[:, :2].ravel()], [0, 0.25, 1]) == pytest.approx([-1, -0.5, 1], abs=0.03)


@pytest.mark.parametrize(
    "content",
    [
        text(sep=";", mark=","),
        text(sep=";", mark=",", header=()),
        text(sep="\t", mark=","),
        text(sep="|"),
        text(sep="  ", header=("#", "x", "y", "label")),
        text(sep=", ", end="\r\n"),
        text(end="\r"),
        text(header=()),
        text(header=("0", "1", "2")),
        text(names=("1", "0")),
        text(names=("1.0", "-1.0")),
        text(names=('"ore, rich"', "rock")),
        text(names=("intérieur", "extérieur"), sep=";").encode("cp1252"),
        text().replace("-", "−"),
        text(header=("x", "y", "label", "notes")),
        text().encode("utf-8-sig"),
        text(sep="\t").encode("utf-16"),
        "Survey of 2024, site 3\n\n" + text(end="\n\n"),
        "sep=;\nSurvey;;\n;;\n" + text(sep=";", end=";;\n"),
        "# made by hand\n" + text() + "# end\n",
        per_line(lambda index, line: f"{index - 1 if index else ''},{line}"),
        per_line(lambda index, line: f"{index or 'id'},{line}"),
        per_line(lambda index, line: f'"{index}",{line}' if index else line),
        per_line(lambda index, line: f",{line}"),
        per_line(lambda _, line: ",".join(np.roll(line.replace("label", "Label").split(","), 1))),
        per_line(lambda _, line: ",".join(f'"{cell.replace(".", ",")}"' for cell in line.split(","))),
    ],
    ids=lambda content: repr(content[:24]),
)
def test_a_file_as_people_save_it_is_the_same_data(read, content):
    table = read(content)
    assert np.array_equal(table.points, POINTS)
    assert np.array_equal(table.outer, ~TWO_DISCS)
    # Stored studies are found again by this.
    assert table.digest == "9f1fe35aeb9c3180"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (edited(5, "110,abc,1"), "row 5: column 'y' must be a number.*'abc'"),
        (edited(2, "110,,1"), "row 2: column 'y' is empty"),
        (edited(2, "110,0.5"), "row 2: it has 2 values, and the other rows have 3"),
        (edited(7, "110,nan,1"), "row 7: column 'y' must be a number"),
        (edited(7, "#N/A,1,1"), "row 7: column 'x' must be a number"),
        (edited(7, "110,1e999,1"), "row 7: .* the limit is"),
        (edited(9, '110,"0,5",1'), "row 9: .* another decimal mark"),
        (edited(9, "110,0.5,2"), "row 9: column 'label' has a third label, '2'"),
        (edited(9, "110,0.5,NA"), "row 9: the label .* is missing"),
        (text() + "Total,12.5,3\n", "row 602: column 'x' must be a number"),
        ("x,0.5,1\n" + text(header=()), "row 1: column 1 must be a number"),
        (text(sep=";", points=POINTS.astype(int)) + "1.234;2;1\n", "row 602: .* thousands separator"),
        (text(names=("", "")), "row 2: the label is missing"),
        (text(names=("a", "a")), "every row has the label 'a'"),
        (text(points=POINTS * [1, 0]), "column 'y' has the same value"),
        (text(points=np.tile(POINTS, 5), header=()), "1 to 8 columns"),
        (text(POINTS[:, 1] > 0), "neither class is enclosed"),
        (text((POINTS[:, 0] > 130) == (POINTS[:, 1] > 0)), "neither class is enclosed"),
        ("x,y,label\n1.5,2,0\n3,4,1\n", "at least 10 rows"),
        ("x,y,label\n", "no rows of numbers"),
        ("", "no rows of numbers"),
        (b"PK\x03\x04\x00\x00\x08\x00\x81\x8d\x00", "not a text file"),
    ],
    ids=lambda value: value[:30],
)
def test_a_file_that_could_be_misread_is_refused_with_its_row(read, content, message):
    with pytest.raises(tm.InputError, match=message):
        read(content)


def test_each_inner_cluster_gets_an_anchor_despite_wrong_labels(read):
    for flipped in (0, 12):
        anchors = read(text(TWO_DISCS ^ (np.arange(600) < flipped))).anchors
        assert (abs(anchors[anchors[:, 0].argsort()] - [[116, 0], [144, 0]]) < [4, 0.4]).all()


def test_a_crescents_anchors_lie_on_it(read):
    crescent = (near(130) < 2.2) & (near(135) > 1.7)
    table = read(text(crescent))
    assert all(crescent[(anchor == POINTS).all(axis=1)] for anchor in table.anchors)


def test_the_label_the_inner_class_and_anchors_may_be_given(read):
    swapped = per_line(lambda _, line: ",".join(np.roll(line.replace("label", "kind").split(","), 1)))
    assert read(swapped, label="kind", inner=0).digest == read(text()).digest
    assert read(text(POINTS[:, 1] > 0), inner=0, anchors={"a": [130, 2]}).class_names == ("0", "1")
    for options, message in [
        ({"inner": 1}, "the class '1' is not enclosed"),
        ({"inner": "ore"}, "data.inner must be '1' or '0'"),
        ({"label": "kind"}, "data.label is 'kind', but the columns"),
        ({"anchors": 3}, "must be a mapping"),
        ({"anchors": {"a": [1, 2, 3]}}, "must have 2 coordinates"),
    ]:
        with pytest.raises(tm.InputError, match=message):
            read(text(), **options)


def test_a_study_of_a_file_is_in_its_units_and_outlives_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a=(1).csv").write_text(text())
    (tmp_path / "b.csv").write_text(text(sep=";", mark=",", names=("in", "out")))
    (tmp_path / "anchors.txt").write_text("x y\n116 0\n")
    arguments = "data=file model.width=3 model.depth=3 seeds=8 data.path="
    _, study = sweep_here(tmp_path / "study", f"{arguments}a=(1).csv")
    assert planned(tmp_path / "study", f"{arguments}./b.csv")[1].jobs == []
    assert planned(tmp_path / "study", f"{arguments}b.csv data.anchors=anchors.txt")[1].missing.total() == 8
    with pytest.raises(tm.InputError, match="anchor must lie inside"):
        planned(tmp_path / "study", f"{arguments}b.csv verdict.box=0.1")
    (tmp_path / "a=(1).csv").unlink()
    best = study.networks.sort_values("train_loss").iloc[0]
    net = tm.load(tmp_path / "study").network(seed=best["seed"])
    assert (best["train_size"], best["file"], len(net.anchors)) == (420, "a=(1).csv", 2)
    assert np.mean((net.logit(POINTS) < 0) == TWO_DISCS) > 0.95
    assert net.centre + net.box * net.scale == pytest.approx([161.5, 3.15], rel=0.01)
    assert tm.verdict(tm.Network.from_dict(net.to_dict())).outcome == best["outcome"] == "closed"
    next((tmp_path / "study" / "data").iterdir()).write_text("spoilt")
    with pytest.raises(tm.InputError, match="missing or damaged"):
        tm.load(tmp_path / "study")
