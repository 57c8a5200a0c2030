"""Turns figures and frames into the report's files, and into the parts of its page."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from tunnelmap.analysis.figures.style import caption_file, png
from tunnelmap.analysis.report.figures import Drawing
from tunnelmap.analysis.report.tables import Table, as_latex, escaped, readable
from tunnelmap.proofs.goals.goal import Words
from tunnelmap.store.tables import as_csv

_MOST_ROWS = 2000


@dataclass
class Part:
    """Each of the `images` is a PNG in base64, its caption and a line of code."""

    title: str = ""
    images: list[tuple[str, str, str]] = field(default_factory=list)
    table: Table | None = None
    files: list[str] = field(default_factory=list)
    note: str = ""
    caption: str = ""


class Writer:
    """`files` collects the contents by name. Every LaTeX table starts with the `remark`."""

    def __init__(self, remark: str, settings: list[str], words: Words) -> None:
        self.files: dict[str, bytes] = {}
        self._remark, self._settings, self.words = remark, settings, words

    def drawing(self, drawing: Drawing, numbers: str) -> Part:
        images = [(image, "", "") for image in self.pages(drawing.name, drawing.pages)]
        files = [f"{drawing.name}.pdf", *self.caption(drawing.name, drawing.caption), f"{numbers}.csv"]
        return Part(drawing.title, images, files=files, note=drawing.note, caption=drawing.caption)

    def caption(self, name: str, text: str) -> list[str]:
        """Returns the names of its files."""
        plain = caption_file(name)
        both = {plain: text, plain.removesuffix("txt") + "tex": rf"\caption{{{escaped(text)}}}"}
        self.files |= {file: f"{content}\n".encode(errors="replace") for file, content in both.items()}
        return list(both)

    def pages(self, name: str, figures: Sequence[Figure]) -> list[str]:
        images, content = [], io.BytesIO()
        with PdfPages(content, metadata={"CreationDate": None}) as pdf:
            for figure in figures:
                images.append(base64.b64encode(png(figure, 200)).decode())
                # Laying it out once more would take as long as drawing it.
                figure.set_layout_engine("none")
                pdf.savefig(figure, dpi=300)
        self.files[f"{name}.pdf"] = content.getvalue()
        return images

    def numbers(self, name: str, frame: pd.DataFrame) -> None:
        self.files[f"{name}.csv"] = as_csv(frame)

    def table(self, name: str, frame: pd.DataFrame, title: str = "") -> Part:
        self.numbers(name, frame)
        table = readable(frame, self._settings, self.words)
        self.files[f"{name}.tex"] = as_latex(table, self._remark).encode()
        note = f"The first {_MOST_ROWS:,} of {len(frame):,} rows." * (len(frame) > _MOST_ROWS)
        shown = table._replace(rows=table.rows[:_MOST_ROWS])
        return Part(title, table=shown, files=[f"{name}.csv", f"{name}.tex"], note=note)
