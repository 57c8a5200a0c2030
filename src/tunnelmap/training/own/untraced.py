"""Two guards for a user's training of which no trace says all. PyTorch is imported only for such a cell."""

import json
import warnings
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

from tunnelmap.errors import InputWarning
from tunnelmap.training.own.recipe import recipe_of
from tunnelmap.training.own.source_digests import (
    digests_of_code,
    digests_of_files,
    digests_of_the_process,
    files_read,
)
from tunnelmap.training.settings import Cell
from tunnelmap.user_code import cached_by_path, is_import_path, package_of


def untraced_name(cell: Cell) -> str:
    """The import path of the cell's code that does not trace. It is empty if all of it does."""
    if cell.train.recipe and recipe_of(cell).obstacle:
        return recipe_of(cell).name
    name = cell.model.path or cell.model.activation * is_import_path(cell.model.activation)
    return name if name and (cell.traces.training.obstacle or cell.traces.evaluation.obstacle) else ""


def untraced_sources(cells: Iterable[Cell]) -> dict[Cell, dict[str, str]]:
    """For each cell with such code, a digest of each module, file and library's object that it might use."""
    return {cell: _digests(cell.shape, name) for cell in cells if (name := untraced_name(cell))}


@cached_by_path
def _digests(cell: Cell, name: str) -> dict[str, str]:
    from tunnelmap.graph.tracing.reach import Reach, spoken
    from tunnelmap.training.own.object_digests import digest_of
    from tunnelmap.training.own.reading import try_out

    reach = Reach(_new_module(cell), package_of(name), every_method=True)
    texts = [*reach.texts, *(x for x in json.loads(cell.model.args or "{}").values() if isinstance(x, str))]
    with files_read() as opened:
        try_out(cell)
    # A file that is read only once, or only later, may at least be named.
    files = {*opened, *texts, *(str(each) for _, each in reach.objects if isinstance(each, PurePath))}
    before = digests_of_files(reach.files, files)
    try_out(cell)
    found = {spoken(place): digest_of(each) for place, each in reach.of_libraries}
    # A file that training writes to is a log.
    found |= dict(before.items() & digests_of_files(reach.files, files).items())
    found["its optimiser"] = recipe_of(cell).optimisers if cell.train.recipe else ""
    found |= digests_of_code(name, reach.files, [*texts, cell.model.args])
    found |= digests_of_the_process(reach.names, set(texts))
    return {key: digest for key, digest in found.items() if digest}


def warn_of_shared_state(cells: Iterable[Cell]) -> None:
    """A count in a global or in a class runs on from one network to the next."""
    for name, cell in {untraced_name(cell): cell for cell in cells}.items():
        if place := name and _shared_state(cell, name):
            note = (
                f"{name} changes {place}, which the networks of a worker share. If its training reads that, "
                "each is trained otherwise than it would be alone; keep it in an attribute of the module"
            )
            warnings.warn(note, InputWarning, stacklevel=1)


def _shared_state(cell: Cell, name: str) -> str:
    """What one module sees change while another trains. Reading the cell has filled any caches."""
    from tunnelmap.graph.tracing.memory import Snapshot
    from tunnelmap.graph.tracing.reach import spoken
    from tunnelmap.graph.tracing.state import tensors_of
    from tunnelmap.training.own.reading import try_out

    def snapshot(module: Any) -> Snapshot:
        return Snapshot(module, package_of(name), tensors_of(module), every_method=True)

    bystander, of_the_other = _new_module(cell), snapshot(_new_module(cell))
    before = snapshot(bystander)
    try_out(cell)
    after = snapshot(bystander)
    iterators = [place for key, place in before.iterators.items() if key in of_the_other.iterators]
    changed = [place for place in before.changes(after) if "random state" not in place]
    return spoken([*changed, *iterators, ""][0])


def _new_module(cell: Cell) -> Any:
    from tunnelmap.models.building import build
    from tunnelmap.training.own.step import new_step

    return new_step(cell)[0] if cell.train.recipe else build(cell.model, cell.data.dim).module
