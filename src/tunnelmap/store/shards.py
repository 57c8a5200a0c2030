"""A shard: the networks of one trial, with their weights and verdicts, as one Parquet file."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tunnelmap.checks import InputError
from tunnelmap.networks.network import Network
from tunnelmap.networks.weights import fold
from tunnelmap.store.keys import cell_of

SCHEMA = pa.schema(
    [
        ("cell", pa.string()),
        ("seed", pa.int64()),
        ("box", pa.float64()),
        ("outcome", pa.string()),
        ("method", pa.string()),
        ("boxes", pa.int64()),
        ("test_accuracy", pa.float64()),
        ("train_loss", pa.float64()),
        ("test_loss", pa.float64()),
        ("engine", pa.string()),
        ("weights", pa.list_(pa.float32())),
    ]
)


def encode(rows: Sequence[dict[str, Any]]) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows, schema=SCHEMA), sink)
    return bytes(sink.getvalue())


def decode(content: bytes, columns: Sequence[str] | None = None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(content)).read(columns, use_threads=False)


def network_of(row: dict[str, Any], box: float | None) -> Network:
    """The network that a row's weights stand for, in `box` (None: its data's own)."""
    cell = cell_of(row["cell"])
    return fold(np.asarray(row["weights"], np.float32), cell.model, cell.data.dim, box or cell.data.box)


def file_name(content: bytes) -> str:
    """Named by content, a shard carries its own checksum."""
    return f"{hashlib.sha256(content).hexdigest()[:24]}.parquet"


def read(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    content = path.read_bytes()
    if file_name(content) != path.name:
        raise InputError(
            f"{path} is damaged or no shard; move it away, and a sweep trains its networks again"
        )
    return decode(content, columns)
