"""The sources that one explorer has open, and which of them an address means."""

from functools import lru_cache, partial
from pathlib import Path

from tunnelmap.arguments import choice, number, whole
from tunnelmap.explorer.address import STUDY, TRY, Address
from tunnelmap.explorer.outcomes import Outcomes
from tunnelmap.explorer.scratch import Scratch
from tunnelmap.explorer.sources import Source, Stored
from tunnelmap.models.blocks import BLOCK_NAMES
from tunnelmap.store.outcomes import has_outcomes_alone

TRIED, MOST_DEPTH = 64, 100
# What can be chosen for newly trained networks. The first option is the default.
MENUS = {
    "block": BLOCK_NAMES,
    "data": ("circle", "xor", "parabola", "ball"),
    "batch_norm": ("true", "false"),
}
NUMBERS = {"alpha": "1", "depth": "10"}
_PACKAGE = Path(__file__).parents[1]
_FIRST = "phase"


class Library:
    """`paths` has the folder that was named, or else the published ones. Training goes into `temporary`."""

    def __init__(self, folder: Path | None, temporary: Path) -> None:
        self.paths = {"": folder} if folder else _published()
        self._scratch = lru_cache(64)(partial(Scratch, root=temporary))
        self._opened = lru_cache(4)(self._open)

    def study(self, address: Address) -> Source:
        return self._opened(self.paths[address.chosen(STUDY, self.paths)])

    def source(self, address: Address) -> Source:
        if not (given := address.under(TRY)):
            return self.study(address)
        for name in given:
            choice("a setting to try", name, [*NUMBERS, *MENUS])
        alpha = number("α", (NUMBERS | given)["alpha"], 0, float("inf"))
        depth = whole("the depth", (NUMBERS | given)["depth"], 1, MOST_DEPTH)
        block, data, norm = (
            choice(name, given.get(name, each[0]).lower(), each) for name, each in MENUS.items()
        )
        model = {"alpha": alpha, "depth": depth, "block": block, "batch_norm": norm == "true"}
        settings = {f"model.{name}": x for name, x in model.items()} | {"data": data, "seeds": TRIED}
        tried = self._scratch(tuple(settings.items()))
        tried.train(range(TRIED))
        return tried

    def _open(self, path: Path) -> Source:
        return Outcomes(path, self._scratch) if has_outcomes_alone(path) else Stored(path)


def _published() -> dict[str, Path]:
    """A wheel has them inside the package, and a checkout beside it."""
    results = next(
        x for x in (_PACKAGE / "results", _PACKAGE.parents[1] / "analysis" / "results") if x.is_dir()
    )
    folders = [x.parent for name in ("networks.parquet", "study.json") for x in results.glob(f"*/{name}")]
    return {x.name: x for x in sorted(folders, key=lambda x: (x.name != _FIRST, x))}
