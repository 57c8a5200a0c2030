"""What goes into a report, and in which order."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from tunnelmap.analysis.figures import style
from tunnelmap.analysis.figures.study import labels
from tunnelmap.analysis.figures.study.plots import families
from tunnelmap.analysis.figures.study.typical import example_figure, typical
from tunnelmap.analysis.pages import rendered
from tunnelmap.analysis.report.figures import phase_drawings, rate_drawing, scaling_drawing, time_drawing
from tunnelmap.analysis.report.methods import REFERENCES, methods, methods_in_latex
from tunnelmap.analysis.report.writer import Part, Writer
from tunnelmap.analysis.stats.estimates import measure_means
from tunnelmap.analysis.stats.frames import has_curves
from tunnelmap.analysis.stats.phases import MAX_MEASURES, phases
from tunnelmap.analysis.stats.times import MOST_STEPS, first_epochs, histories_if_few, steps_in
from tunnelmap.analysis.stats.transitions import crossovers, scaling
from tunnelmap.errors import InputError
from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import UNSET, setting_columns
from tunnelmap.store.merge import gaps
from tunnelmap.store.study import Study, load, networks_of, stored_rows
from tunnelmap.store.tables import OUTCOMES, RATES, cell_table, varying, words_of

_WRITTEN = ".files"


class Section(NamedTuple):
    anchor: str
    title: str
    text: str
    parts: list[Part]


def report(path: Path) -> Path:
    """Write `report/` into a study, and return its page."""
    study, folder = load(path), Folder(path)
    networks, cells = study.networks, study.cells
    if networks.empty:
        raise InputError(f"{path} holds no networks yet")
    sampled, missing = labels.sampled(cells["sampled"].sum()).strip(), gaps(folder).by_part.total()
    writer = Writer(
        f"Brackets hold 95% intervals. {sampled}".strip(), setting_columns(cells), words_of(cells)
    )
    with style.for_files(), style.in_print():
        means = measure_means(networks)
        sections = [
            *_transitions(writer, networks, path, list(means)[:MAX_MEASURES]),
            _rates(writer, cells),
            *_measures(writer, means),
            *_in_time(writer, study),
            _examples(writer, study),
        ]
    counts = ", ".join(f"{cells[name].sum():,} {writer.words(name)}" for name in OUTCOMES)
    text = methods(networks, cells, _versions(path), _domains(folder, study._table))
    texts = {"methods.txt": text, "methods.tex": methods_in_latex(text), "references.bib": REFERENCES}
    writer.files |= {name: f"{content}\n".encode(errors="replace") for name, content in texts.items()}
    page = rendered(
        "analysis/report/page.html",
        name=path.resolve().name,
        summary=f"{len(networks):,} networks in {len(cells):,} cells: {counts}.",
        warnings=filter(
            None, [sampled, missing and f"{missing:,} networks that a sweep asked for are missing"]
        ),
        sections=sections,
        methods=texts,
    )
    _replace_files(folder, writer.files | {"index.html": page})
    return path / "report" / "index.html"


def _transitions(
    writer: Writer, networks: pd.DataFrame, path: Path, measures: list[str]
) -> Iterator[Section]:
    if not has_curves(networks):
        return
    diagram = phases(networks, measures=measures)
    writer.numbers("phases", diagram.table)
    yield Section(
        "phases",
        "Phase diagrams",
        diagram.words(
            "The closing rate is closed / networks, and the tunnel rate is tunnel / (tunnel + closed). The "
            "barrier is how far the decision level is from changing the verdict."
        ),
        [writer.drawing(each, "phases") for each in phase_drawings(diagram, measures, networks)],
    )
    parts = [writer.table("crossovers", crossovers(networks))]
    with suppress(OSError, ValueError):
        refined = pd.read_csv(path / "refined.csv")
        parts.append(writer.table("refined", refined, "From fresh seeds, by the latest refine=alpha"))
    yield Section(
        "crossovers",
        "Crossovers",
        diagram.words(
            "Between the lower and the upper crossover in α, over half of the networks are closed. An "
            "interval that ends at 0 or ∞ leaves it open whether there is one. "
            "The peak is the highest closing rate."
        ),
        parts,
    )
    if families(networks):
        yield Section(
            "scaling",
            "Scaling with depth",
            "The lower crossover is fitted as depth to the power of minus the exponent. The misfit is its "
            "distance from that law, and a spread that between the rising parts of the curves against α√L "
            "(sqrt) or αL (linear), all as root mean squares in decades of α. The intervals do not allow "
            "for the misfit.",
            [writer.table("scaling", scaling(networks)), writer.drawing(scaling_drawing(networks), "phases")],
        )


def _rates(writer: Writer, cells: pd.DataFrame) -> Section:
    counts = ["networks", *OUTCOMES, *["sampled"] * bool(cells["sampled"].any())]
    rates = [f"{name}{end}" for name in (*RATES, "certified_share") for end in ("", "_low", "_high")]
    axes = sorted(varying(cells), key=lambda name: name == "alpha") or ["alpha"]
    return Section(
        "cells",
        "Cells",
        writer.words(
            "The certified share is the part of a cell's tunnels that provably have no critical point."
        ),
        [
            writer.drawing(rate_drawing(cells)._replace(title=""), "cells"),
            writer.table("cells", cells.sort_values(axes)[[*axes, *counts, *rates]]),
        ],
    )


def _measures(writer: Writer, means: dict[str, pd.DataFrame]) -> Iterator[Section]:
    if means:
        yield Section(
            "measures",
            "Measures",
            "The mean of each measure in each cell, over the networks that have a value.",
            [
                writer.table(f"measure-{labels.in_file_name(name)}", table, name)
                for name, table in means.items()
            ],
        )


def _in_time(writer: Writer, study: Study) -> Iterator[Section]:
    if not steps_in(study.networks):
        return
    parts = [
        writer.table(name.replace("_", "-"), table, labels.quantity(name, writer.words).capitalize())
        for name, table in first_epochs(study.networks).items()
    ]
    text = (
        "This section covers only the tracked networks, at their tracked epochs. Each mean counts a network "
        "that never got there with all of its epochs, and the column “never” has the number of those."
    )
    if (histories := histories_if_few(study)) is None:
        text += f" There are over {MOST_STEPS:,} verdicts in all, so the rates at each epoch are left out."
    else:
        writer.numbers("epochs", cell_table(histories))
        parts.insert(0, writer.drawing(time_drawing(histories), "epochs"))
        if has_curves(histories):
            parts.append(writer.table("crossovers-by-epoch", crossovers(histories), "Crossovers"))
    yield Section("time", "Training time", text, parts)


def _domains(folder: Folder, table: pd.DataFrame) -> list[str]:
    """For the user's own points, `box` is only a factor on the half-sides of their bounding box."""
    is_own = table["content"] != UNSET
    own = networks_of(folder, stored_rows(folder, table[is_own].drop_duplicates(["content", "box"])))
    sides = (network.domain.ends.T.tolist() for network in own)
    usual = [f"of half-width {labels.plain(box)}" for box in sorted(table["box"][~is_own].unique())]
    return [*usual, *dict.fromkeys(style.rectangle(each, 4) for each in sides)]


def _examples(writer: Writer, study: Study) -> Section:
    part = Part()
    for outcome in (name for name in OUTCOMES if study.cells[name].any()):
        try:
            (example,) = typical(study, outcome)
        except InputError as error:
            part.images.append(("", f"{writer.words(outcome).capitalize()}: not drawn, as {error}.", ""))
            continue
        choice = ", ".join(f"{name}={labels.in_python(value)}" for name, value in example.choice.items())
        code = f"study.network({choice})"
        if outcome == "diverged":
            part.images.append(
                ("", f"Diverged: one of {example.among:,}, with nothing finite to draw.", code)
            )
            continue
        name = f"typical-{outcome}"
        figure = example_figure(example)
        (image,) = writer.pages(name, [figure])
        part.images.append(
            (
                image,
                f"{writer.words(outcome).capitalize()}: number {example.rank:,} of {example.among:,}.",
                code,
            )
        )
        part.files += [f"{name}.pdf", *writer.caption(name, str(figure.get_label()))]
    text = "Of all the study's networks with an outcome, the one with the median test loss."
    return Section("networks", "Typical networks", text, [part])


def _versions(path: Path) -> list[str]:
    found = set()
    for record in path.glob("commands/*.json"):
        with suppress(ValueError, KeyError, TypeError):
            found.add(str(json.loads(record.read_bytes())["versions"]["tunnelmap"]))
    return sorted(found)


def _replace_files(folder: Folder, files: dict[str, bytes]) -> None:
    """What an earlier report wrote and this one does not would mislead. Any other file is the user's."""
    place, earlier = folder.path / "report", set()
    with suppress(OSError):
        earlier = set((place / _WRITTEN).read_text().split())
    for name, content in (files | {_WRITTEN: "\n".join(files).encode()}).items():
        folder.write(f"report/{name}", content)
    for path in place.iterdir():
        if path.name in earlier - files.keys():
            path.unlink()
