"""What every page of the explorer owes."""

from abc import ABC, abstractmethod
from typing import ClassVar

import pandas as pd
from matplotlib.figure import Figure

from tunnelmap.errors import InputError
from tunnelmap.explorer.address import Address
from tunnelmap.explorer.sources import Drawable, Source

_IMPORTS = {"tempfile.": "import tempfile", "pd.": "import pandas as pd", "tm.": "import tunnelmap as tm"}


class View(ABC):
    """Its template has the `name`, and shows the `notes` first. Making one checks the address."""

    name: ClassVar[str]
    title: str

    def __init__(self, address: Address, source: Source) -> None:
        self.address, self.source, self.now = address, source, source.now
        self.notes = list(self.now.notes)

    @abstractmethod
    def table(self) -> pd.DataFrame:
        """The numbers, for the CSV file."""

    @abstractmethod
    def figure(self) -> Figure:
        """For the PDF file."""

    @abstractmethod
    def lines(self) -> list[str]:
        """Python that makes the view from the frame `networks`."""

    def code(self) -> str:
        body = "\n".join([*self.source.opening, *self.lines()])
        return "\n".join([*(line for use, line in _IMPORTS.items() if use in body), "", body])

    def drawable(self, rows: pd.DataFrame) -> Drawable:
        """With no networks, if they cannot be had. Their outcomes can still be listed."""
        try:
            found = self.source.networks(rows) if len(rows) else Drawable([], [], [])
        except InputError as error:
            found = Drawable([], [], [f"The networks cannot be drawn: {error}."])
        self.notes += [note for note in found.notes if note not in self.notes]
        return found
