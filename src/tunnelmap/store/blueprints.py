"""The files in a study's `graphs` folder, each of which lets networks of one shape be judged without code."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

import numpy as np

from tunnelmap.errors import InputError
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.tracing.heads import Head
from tunnelmap.models.settings import Blueprint
from tunnelmap.store.keys import cell_key
from tunnelmap.training.settings import Cell

# The version of the tracer, which files of the first lack. Each may give a model's graph in another form.
_TRACER = 2


def file_name(cell: Cell) -> str:
    key = f"{cell_key(Cell(cell.model.shape))} {cell.data.dim}"
    return f"graphs/{hashlib.sha256(key.encode()).hexdigest()[:16]}.jsonl"


def is_required(cell: Cell) -> bool:
    """Whether the cell's networks need the file to be read. Before format 3, an activation had none."""
    return cell.layout is None


def encode(blueprint: Blueprint) -> bytes:
    """Two lines of JSON: what goes with the graph, its checksum included, and the graph."""
    size, graph, reason, head = blueprint
    facts = {"size": size, "digest": graph and graph.digest, "reason": reason, "head": head._asdict()}
    facts["tracer"] = _TRACER
    return f"{json.dumps(facts)}\n{graph.to_json() if graph else 'null'}\n".encode()


def read(path: Path) -> Blueprint:
    with suppress(OSError, ValueError, KeyError, TypeError):
        first, second = path.read_bytes().decode().splitlines()
        facts = json.loads(first)
        graph = None if facts["reason"] else Graph.from_json(second)
        if facts["digest"] == (graph and graph.digest):
            head = Head(**{name: x for name, x in facts["head"].items() if name in Head._fields})
            return Blueprint(int(facts["size"]), graph, facts["reason"], head)
    raise InputError(f"{path} is missing or damaged; remove it, and the sweep of its model restores it")


def is_older(path: Path) -> bool:
    """Whether an earlier tracer than this release's wrote the file."""
    with suppress(OSError, ValueError, AttributeError), path.open("rb") as file:
        return bool(json.loads(file.readline()).get("tracer") != _TRACER)
    return False


@np.errstate(all="ignore")
def may_be_one_model(first: Blueprint, second: Blueprint) -> bool:
    """For those of two tracers. Where both have a graph, they must give the same values."""
    if not (first.graph and second.graph):
        return first.size == second.size
    random = np.random.default_rng(0)
    points = np.sinh(random.uniform(-4, 4, (4096, first.graph.dim)))
    weights = random.uniform(0.1, 1, first.size + 2)
    return first.size == second.size and np.allclose(
        first.graph.values(points, weights), second.graph.values(points, weights), equal_nan=True
    )
