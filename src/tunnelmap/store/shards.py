"""A shard: the networks of one trial, with their weights and verdicts, as one Parquet file."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import ArrayLike

from tunnelmap.errors import InputError
from tunnelmap.models.folding import fold_all
from tunnelmap.networks.network import Network
from tunnelmap.proofs.certificates.certificate import CONDITIONS, WAISTS
from tunnelmap.proofs.goals import goals
from tunnelmap.proofs.outcome import SAMPLED
from tunnelmap.training.settings import Cell

Row = dict[str, Any]

# The prefix of the columns for the initial weights.
INITIAL = "initial_"
DIGEST = "weights_digest"
FOLDS = "folds"
# The first tracked epochs at which something held, and the first block that folded then.
FIRST_EPOCHS = ("uncertified_epoch", "fold_epoch", "closed_epoch")
FIRST_TIMES = (*FIRST_EPOCHS, "fold_block")
# A shard has this where it never held, and null where that is not known. The tables have NaN for "never".
NEVER = -1
BULKY = ("weights", "initial_weights", "history")

_STATE = [
    ("outcome", pa.string()),
    ("method", pa.string()),
    ("boxes", pa.int64()),
    ("test_accuracy", pa.float64()),
    ("train_loss", pa.float64()),
    ("test_loss", pa.float64()),
    ("barrier_low", pa.float64()),
    ("barrier_high", pa.float64()),
    # Reversed, as the tables of every release have the saddle's column before the minimum's.
    *{name: pa.float64() for goal in reversed(goals().values()) for name in goal.columns}.items(),
]
_WEIGHTS = ("weights", pa.list_(pa.float32()))
_CONDITIONS = [
    (f"{condition}{part}", kind)
    for condition in (*CONDITIONS, WAISTS)
    for part, kind in (("", pa.string()), ("_margin", pa.float64()), ("_block", pa.float64()))
    if (condition, part) != (WAISTS, "_block")
]
# What is kept of one tracked epoch.
STEP = pa.struct(
    [("epoch", pa.int64()), *_STATE, *_CONDITIONS, (FOLDS, pa.int64()), (DIGEST, pa.string()), _WEIGHTS]
)
SCHEMA = pa.schema(
    [
        ("cell", pa.string()),
        ("seed", pa.int64()),
        ("box", pa.float64()),
        *_STATE,
        ("engine", pa.string()),
        ("track_every", pa.int64()),
        *((stage + name, kind) for stage in ("", INITIAL) for name, kind in _CONDITIONS),
        ("arithmetic", pa.int64()),
        (DIGEST, pa.string()),
        *((name, pa.int32()) for name in FIRST_TIMES),
        _WEIGHTS,
        # Only where the start could not be drawn again without the user's code, or without another study.
        ("initial_weights", pa.list_(pa.float32())),
        ("history", pa.list_(STEP)),
    ]
)


NAME = re.compile(r"[0-9a-f]{24}\.parquet")
_IN_EVERY_FORMAT = {"cell", "seed", "box", "outcome", "weights"}
_NOT_CONFIRMED = "its own values differed from those of its trace, or were NaN, when it was swept"


class DamagedShardError(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is damaged or no shard; run the study's sweep again, which sets it aside and replaces it"
        )


def encode(rows: Sequence[Row]) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows, schema=SCHEMA), sink)
    return bytes(sink.getvalue())


def decode(content: bytes, columns: Sequence[str] | None = None) -> pa.Table:
    """The columns that a shard of an older format lacks are empty."""
    file = pq.ParquetFile(pa.BufferReader(content))
    names, present = list(columns or SCHEMA.names), set(file.schema_arrow.names)
    if not present >= _IN_EVERY_FORMAT:
        raise ValueError("not a shard")
    table = file.read([name for name in names if name in present], use_threads=False)
    for name in (name for name in names if name not in present):
        blank = pa.nulls(len(table), SCHEMA.field(name).type)
        table = table.append_column(name, blank.fill_null(0) if name == "track_every" else blank)
    return table.select(names)


def network_of(row: Row, cell: Cell, box: float | None, with_code: bool = False) -> Network:
    """The network that the weights of a row, or of a step of its history, stand for."""
    return networks_of([row], cell, box, with_code)[0]


def networks_of(rows: Sequence[Row], cell: Cell, box: float | None, with_code: bool = False) -> list[Network]:
    model, frame, networks = cell.model, cell.task.frame(box), []
    for is_sampled, run in groupby(rows, lambda row: row.get("method") == SAMPLED):
        own = model
        if is_sampled and model.path and model.blueprint and model.blueprint.graph:
            own = replace(model, blueprint=model.blueprint._replace(graph=None, reason=_NOT_CONFIRMED))
        networks += fold_all([np.asarray(row["weights"], np.float32) for row in run], own, frame, with_code)
    return networks


def weights_digest(weights: ArrayLike) -> str:
    """The start of the SHA-256 of the float32 weights, with every NaN alike: processors differ in those."""
    values = np.asarray(weights, "<f4")
    return hashlib.sha256(np.where(np.isnan(values), np.nan, values).astype("<f4").tobytes()).hexdigest()[:16]


def file_name(content: bytes) -> str:
    """Named by content, a shard carries its own checksum."""
    return f"{hashlib.sha256(content).hexdigest()[:24]}.parquet"


def read(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    content = path.read_bytes() if path.is_file() and NAME.fullmatch(path.name) else b""
    if file_name(content) != path.name:
        raise DamagedShardError(path)
    try:
        return decode(content, columns)
    except (pa.ArrowException, ValueError):
        raise DamagedShardError(path) from None
