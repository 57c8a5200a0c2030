"""The files in a study's `graphs` folder, each of which lets networks of one shape be judged without code."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from tunnelmap.checks import InputError
from tunnelmap.graph.graph import Graph
from tunnelmap.graph.tracing.heads import Head
from tunnelmap.models.settings import Blueprint
from tunnelmap.store.keys import cell_key
from tunnelmap.training.settings import Cell


def file_name(cell: Cell) -> str:
    key = f"{cell_key(Cell(cell.model.shape))} {cell.data.dim}"
    return f"graphs/{hashlib.sha256(key.encode()).hexdigest()[:16]}.jsonl"


def encode(blueprint: Blueprint) -> bytes:
    """Two lines of JSON: what goes with the graph, its checksum included, and the graph."""
    size, graph, reason, head = blueprint
    facts = {"size": size, "digest": graph and graph.digest, "reason": reason, "head": head._asdict()}
    return f"{json.dumps(facts)}\n{graph.to_json() if graph else 'null'}\n".encode()


def read(path: Path) -> Blueprint:
    with suppress(OSError, ValueError, KeyError, TypeError):
        first, second = path.read_bytes().decode().splitlines()
        facts = json.loads(first)
        graph = None if facts["reason"] else Graph.from_json(second)
        if facts["digest"] == (graph and graph.digest):
            head = Head(*(facts["head"][name] for name in Head._fields))
            return Blueprint(int(facts["size"]), graph, facts["reason"], head)
    raise InputError(f"{path} is missing or damaged; remove it, and the sweep of its model restores it")
