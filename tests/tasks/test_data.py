import io
import json

import numpy as np
import pandas as pd
import pytest
from commands import cells, command_here, planned, sweep_here

import tunnelmap as tm
from tunnelmap import schema
from tunnelmap.tasks.reading.user_file import given_anchors
from tunnelmap.tasks.settings import DataSettings
from tunnelmap.tasks.task import Task, checked_data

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


ARFF = (
    "% a survey\n@relation survey\n@attribute x numeric\n@attribute y numeric\n@attribute kind {a,b}\n@data\n"
)
ARFF += text(header=(), names="ab")
FRAME = pd.DataFrame({"x": POINTS[:, 0], "y": POINTS[:, 1], "label": np.where(TWO_DISCS, "ore", "rock")})


def saved(write):
    write(content := io.BytesIO())
    return content.getvalue()


def two_sheets(file):
    with pd.ExcelWriter(file) as book:
        for name in ("north", "south"):
            FRAME.to_excel(book, sheet_name=name)


@pytest.fixture
def read(tmp_path):
    def run(content, suffix=".csv", **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}{suffix}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        given = schema.Data("file", None, path=str(path), **options)
        return checked_data(given).table

    return run


@pytest.mark.parametrize(("dim", "radius"), [(2, 2.38), (3, 2.81), (5, 3.44)])
def test_a_ball_is_uniform_in_a_shell_and_standardised(dim, radius):
    data = DataSettings("ball", dim=dim)
    train, test = Task(data).draw(0)
    rows = np.vstack([train, test])
    assert (len(train), len(test), rows[:, -1].sum()) == (1400, 600, 1000)
    assert [*rows[:, :-1].mean(axis=0), *rows[:, :-1].std(axis=0)] == pytest.approx(
        [0] * dim + [1] * dim, abs=1e-5
    )
    assert Task(data).box() == pytest.approx(1.05 * radius, abs=0.006)
    radii = np.linalg.norm(rows[:, :-1], axis=1) / radius
    assert np.quantile(radii[rows[:, -1] == 0], [0.5**dim, 1]) == pytest.approx([0.2, 0.4], abs=0.03)
    median = ((1 + 0.5**dim) / 2) ** (1 / dim)
    assert np.quantile(radii[rows[:, -1] == 1], [0, 0.5, 1]) == pytest.approx([0.5, median, 1], abs=0.05)


def test_xor_and_the_parabola():
    (train, test), (x, y) = (
        Task(DataSettings("xor", 1600)).draw(0),
        Task(DataSettings("parabola", 300, 1)).draw(0).test.T,
    )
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
        per_line(lambda index, line: f"{index - 1},{index - 1},{line}" if index else f",Unnamed: 0,{line}"),
        per_line(lambda index, line: f"{(index - 1) % 250 if index else ''},{line}"),
        per_line(lambda index, line: f"{100 + 7 * index if index else 'sample_id'},{line}"),
        per_line(lambda index, line: f"{line},{f'S{index}' if index else 'SampleID'}"),
        per_line(lambda index, line: f"{line},{'checked' if index else 'Remarks'}"),
        text(header=("0", "1", "label")),
        text(header=("2023", "2024", "Label")),
        text(names=("Na", "K")),
        text(header=("Na", "K", "kind"), names=("in", "out")),
        text(names=("矿石", "岩石"), header=("东", "深度", "类别")).encode("gbk"),
        *(
            "\n".join(",".join(np.roll(line.split(","), 1)) for line in text(**options).splitlines())
            for options in ({"header": ("x", "y", "class")}, {"header": (), "names": ("in", "out")})
        ),
        ARFF,
        per_line(lambda _, line: ",".join(np.roll(line.replace("label", "Label").split(","), 1))),
        per_line(lambda _, line: ",".join(f'"{cell.replace(".", ",")}"' for cell in line.split(","))),
    ],
    ids=lambda content: repr(content[:24]),
)
def test_a_file_as_people_save_it_is_the_same_data(read, content):
    table = read(content)
    assert np.array_equal(table.points, POINTS)
    assert np.array_equal(table.labels, ~TWO_DISCS)
    # Stored studies are found again by this.
    assert table.digest == "9f1fe35aeb9c3180"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (edited(5, "110,abc,1"), "row 5: column 'y' must be a number.*'abc'"),
        (edited(2, "110,,1"), "row 2: column 'y' is empty"),
        (edited(2, "110,0.5"), "row 2: it has 2 values, and the other rows have 3"),
        (edited(7, "110,nan,1"), "row 7: column 'y' must be a number"),
        (edited(7, "########,1,1"), "row 7: '########' could start a comment or a row"),
        (edited(7, "#0.5,1,1"), "row 7: '#0.5' could start a comment or a row"),
        (edited(7, "#N/A,1,1"), "row 7: column 'x' must be a number"),
        (edited(7, "110,1e999,1"), "row 7: .* the limit is"),
        (edited(9, '110,"0,5",1'), "row 9: .* another decimal mark"),
        (edited(9, "110,0.5,2"), "row 9: the label '2' in column 'label' may be mistyped"),
        (edited(9, "110,0.5,NA"), "row 9: the label .* is missing"),
        ("NA,NA,1\n" + text(header=()), "row 1: column 1 must be a number, but the value is missing"),
        (
            "NA,NA,b\n" + text(header=(), names="ab"),
            "row 1: column 1 must be a number, but the value is missing",
        ),
        (",,b\n" + text(header=(), names="ab"), "row 1: column 1 is empty"),
        (per_line(lambda index, line: f"{index % 9},{line}" if index else line), "the header names 3"),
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


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        (".parquet", FRAME.set_axis(FRAME.index[::-1]).to_parquet),
        (".PARQUET", FRAME.astype({"y": "float32", "label": "category"}).set_index("x").to_parquet),
        (".xlsx", lambda file: FRAME.to_excel(file, startrow=2, startcol=1)),
        (".npy", lambda file: np.save(file, np.column_stack([POINTS, TWO_DISCS]))),
        (".npz", lambda file: np.savez_compressed(file, y=TWO_DISCS, X=POINTS)),
        (".npz", lambda file: np.savez(file, **{name: FRAME[name].tolist() for name in FRAME})),
        (".arff", lambda file: file.write(ARFF.encode())),
    ],
)
def test_every_format_gives_the_same_data(read, suffix, write):
    assert read(saved(write), suffix).digest == read(text()).digest


@pytest.mark.parametrize(
    ("suffix", "write", "message"),
    [
        (".parquet", lambda file: file.write(text().encode()), "cannot be read as .parquet"),
        (
            ".parquet",
            FRAME.assign(y=FRAME["y"].where(FRAME.index != 4)).to_parquet,
            "row 5: column 'y' is empty",
        ),
        (".xlsx", two_sheets, "each of the sheets 'north', 'south'"),
        (".npy", lambda file: np.save(file, np.array([{}])), "cannot be read as .npy"),
        (".npz", lambda file: np.savez(file, X=POINTS, y=TWO_DISCS[:9]), "a row for each point"),
    ],
)
def test_a_bad_file_of_another_format_is_named(read, suffix, write, message):
    with pytest.raises(tm.InputError, match=message):
        read(saved(write), suffix)


WHOLE = FRAME.assign(x=(FRAME["x"] * 100).round().astype(int), y=(FRAME["y"] * 100).round().astype(int))


@pytest.mark.parametrize(
    ("frame", "options", "hint", "setting"),
    [
        (
            WHOLE.assign(x=WHOLE["x"].map("{:,}".format)),
            {},
            "if it has, give data.decimal=point",
            {"decimal": "point"},
        ),
        (
            WHOLE.assign(x=WHOLE["x"].map("{:,}".format).str.replace(",", ".")),
            {"sep": ";"},
            "if it has, give data.decimal=comma",
            {"decimal": "comma"},
        ),
        *(
            (
                WHOLE.assign(x=WHOLE["x"].map("{:,},0".format).str.replace(",", space, n=1)),
                {"sep": ";"},
                "thousands separator, name the decimal mark",
                {"decimal": "comma"},
            )
            for space in "\u00a0\u202f'"
        ),
        (WHOLE.assign(hole=range(900, 300, -1)), {}, "'data.columns=x,y'", {"columns": "x,y"}),
        (WHOLE.assign(site_id=WHOLE.index % 7 * 3), {}, "'data.columns=x,y'", {"columns": ["X", 2]}),
        (WHOLE.assign(notes=["wet"] + [""] * 599), {}, "it has 4 values", {"columns": "x,y"}),
        (WHOLE.assign(height="5 m"), {}, "data.columns names", {"columns": "x,y"}),
        (WHOLE.assign(ok=TWO_DISCS * 1)[["ok", "x", "y"]], {}, "give data.label=ok", {"label": "ok"}),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_setting_that_resolves_it(read, frame, options, hint, setting):
    content = frame.to_csv(index=False, **options)
    with pytest.raises(tm.InputError, match=hint):
        read(content)
    assert read(content, **setting).digest == read(WHOLE.to_csv(index=False)).digest


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("names", ["✓✗", "éè", "●○", "±×", "→←"])
def test_valid_utf_8_is_read_as_utf_8(read, names, encoding):
    grid = np.indices((21, 21)).reshape(2, -1).T / 10 - 1
    content = text(np.hypot(*grid.T) < 0.5, names=names, points=grid.round(1))
    assert read(content.encode(encoding)).class_names == tuple(names)


def test_the_rows_and_columns_of_a_grid_are_coordinates(read):
    grid = np.indices((15, 15)).reshape(2, -1).T[:, ::-1]
    table = read(text(np.hypot(*(grid - 7).T) < 4, header=("row", "col", "label"), points=grid))
    assert np.array_equal(table.points, grid)


def test_the_sweep_prints_what_it_read_and_a_list_of_columns_is_no_axis(tmp_path):
    FRAME.assign(z=RANDOM.random(600)).to_csv(path := tmp_path / "a.csv")
    arguments = "data=file", f"data.path={path}", "dry_run=true"
    out, _ = command_here("sweep", *arguments, "data.columns=[y,x]")
    assert out.startswith("1 cell")
    assert (
        "600 rows in 2 dimensions (coordinates from the columns 'y', 'x', and the label from column 'label')"
        in out
    )
    names = [cell.data.table.axis_names for cell in cells(*arguments, "data.columns=[[x,y],[y,x]]")]
    assert names == [("x", "y"), ("y", "x")]


def test_a_ring_has_anchors_all_along_it_so_that_no_arc_of_it_can_leak(tmp_path):
    points = np.random.default_rng(1).uniform(-1, 1, (1500, 2))
    (path := tmp_path / "band.csv").write_text(text(abs(np.hypot(*points.T) - 0.5) < 0.12, points=points))
    (cell,) = cells("data=file", f"data.path={path}")
    anchors = cell.task.frame().anchors
    angles = np.sort(np.arctan2(*anchors.T))
    assert np.diff(angles, append=angles[0] + 2 * np.pi).max() < 0.7
    assert (abs(np.hypot(*anchors.T) - 0.5) < 0.08).all()
    # They are in the key, so networks that were judged around the first alone are not pooled with these.
    assert json.loads(cell.changed["data.anchors"]) == anchors.tolist()


def test_each_inner_cluster_gets_an_anchor_despite_wrong_labels(read):
    for flipped in (0, 12):
        anchors = read(text(TWO_DISCS ^ (np.arange(600) < flipped))).anchors
        assert (abs(anchors[anchors[:, 0].argsort()] - [[116, 0], [144, 0]]) < [4, 0.4]).all()


def test_a_crescents_anchors_lie_on_it(read):
    crescent = (near(130) < 2.2) & (near(135) > 1.7)
    table = read(text(crescent))
    assert all(crescent[(anchor == POINTS).all(axis=1)] for anchor in table.anchors)


@pytest.mark.parametrize("content", ["0,0\n1,0.5\n", ",x,y\n0,0,0\n1,1,0.5\n"])
def test_anchors_that_count_up_from_0_are_told_from_the_numbers_of_their_rows(tmp_path, content):
    (tmp_path / "anchors.csv").write_text(content)
    assert given_anchors(str(tmp_path / "anchors.csv"), 2) == [[0, 0], [1, 0.5]]


def test_the_label_the_inner_class_and_anchors_may_be_given(read):
    swapped = per_line(lambda _, line: ",".join(np.roll(line.replace("label", "kind").split(","), 1)))
    assert read(swapped, label="kind", inner=0).digest == read(text()).digest
    assert read(text(POINTS[:, 1] > 0), inner=0, anchors={"a": [130, 2]}).class_names == ("0", "1")
    for options, message in [
        ({"inner": 1}, "the class '1' is not enclosed"),
        ({"inner": "ore"}, "data.inner must be '0' or '1'"),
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
