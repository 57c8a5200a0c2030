"""What every page of the explorer owes."""

import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import pandas as pd
from matplotlib.figure import Figure

from tunnelmap.analysis.figures import style
from tunnelmap.analysis.figures.study import labels
from tunnelmap.errors import InputError
from tunnelmap.explorer.address import AT, STUDY, TRY, VERSUS, Address
from tunnelmap.explorer.snapshot import values_in
from tunnelmap.explorer.sources import Drawable, Source
from tunnelmap.store.keys import EPOCH

_IMPORTS = {
    "tempfile.": "import tempfile",
    "pd.": "import pandas as pd",
    "pyplot.": "from matplotlib import pyplot",
    "tm.": "import tunnelmap as tm",
}
_LONGEST_NAME, _LETTERS_AN_INCH = 150, 20


class View(ABC):
    """One description of a page, from which its HTML, its files and its Python lines all come.

    Making one checks the address, which may have the `names`. Its template has the `name`, and shows the
    `notes` first. It is about the `cells`, which it chose by the axes and the `held` settings. `lasting`
    is the address that spells out all that it chose.
    """

    name: ClassVar[str]
    names: ClassVar[tuple[str, ...]]
    title: str
    cells: pd.DataFrame
    lasting: Address
    held: Sequence[str] = ()

    def __init__(self, address: Address, source: Source) -> None:
        address.check_names([*self.names, STUDY, TRY])
        asked = [*address.only(("x", "y")).values(), *address.under(AT), *address.under(VERSUS)]
        self.is_in_time = EPOCH in asked and source.is_tracked
        self.address, self.source = address, source
        self.now = source.in_time() if self.is_in_time else source.now
        self.notes = list(self.now.notes)

    @property
    def subject(self) -> list[str]:
        """Words that tell its files from those of other views of the same cells."""
        return []

    @property
    def fixed(self) -> dict[str, Any]:
        """What its cells share, of the settings that are unusual or vary in the study."""
        return values_in(self.cells, list(self.now.named(self.cells, "", self.held)))

    def file_name(self) -> str:
        axes = [
            f"{name}-{labels.plain(x)}"
            for name, x in self.fixed.items()
            if name in (*self.now.axes, *self.held)
        ]
        words = "_".join([self.source.name, self.name, *self.subject, *axes]).replace("∞", "inf")
        return re.sub(r"[^A-Za-z0-9._]+", "-", words)[:_LONGEST_NAME].strip(".-")

    def file_table(self) -> pd.DataFrame:
        """With a column for each setting that is held fixed."""
        table = self.table()
        return table.assign(**{x: y for x, y in self.now.shared(self.cells).items() if x not in table})

    def file_figure(self) -> Figure:
        """With its caption below, as a file may be found long after its page was closed."""
        figure, fixed = self.figure(), self.fixed
        caption = f"{figure.get_label()}" + f" Held fixed: {labels.listed(fixed, fixed.values())}." * bool(
            fixed
        )
        # The file will be cropped around the caption too, and a legend would move to its new foot.
        figure.draw_without_rendering()
        figure.set_layout_engine("none")
        for legend in figure.legends:
            legend.set_bbox_to_anchor((0, 0, 1, 1), figure.transFigure)
        lines = textwrap.fill(caption, int(_LETTERS_AN_INCH * figure.get_figwidth()))
        figure.text(0.01, -0.01, "\n".join(map(style.literal, lines.splitlines())), va="top", size=6.5)
        return style.captioned(figure, caption)

    @abstractmethod
    def table(self) -> pd.DataFrame:
        """The numbers, for the CSV file."""

    @abstractmethod
    def figure(self) -> Figure:
        """For the PDF file."""

    @abstractmethod
    def lines(self) -> list[str]:
        """Python that makes the view's `figure` from the frame `networks`."""

    def code(self) -> str:
        try:
            lines = [*self.lines(), f"figure.savefig({self.file_name() + '.pdf'!r})"]
        except InputError as error:
            lines = [f"# There is no more, since {' '.join(str(error).split())}."]
        body = "\n".join([*self.source.opening(self.is_in_time), *lines])
        return "\n".join([*(line for use, line in _IMPORTS.items() if use in body), "", body])

    def drawable(self, rows: pd.DataFrame) -> Drawable:
        """With no networks, if they cannot be had. Their outcomes can still be listed."""
        try:
            found = self.source.networks(rows) if len(rows) else Drawable([], [], [])
        except InputError as error:
            found = Drawable([], [], [f"The networks cannot be drawn: {error}."])
        self.notes += [note for note in found.notes if note not in self.notes]
        return found
