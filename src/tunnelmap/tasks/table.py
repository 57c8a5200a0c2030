"""A user's points, as a study keeps them."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tunnelmap.arrays import Floats


@dataclass(frozen=True, eq=False)
class Table:
    """`outer` marks the points of the outer class. `anchors` has one for each inner cluster.

    The names are for display. A study keeps neither the `further_anchors` nor the words on the `source`.
    """

    points: Floats
    outer: NDArray[np.bool_]
    anchors: Floats
    name: str
    axis_names: tuple[str, ...]
    class_names: tuple[str, ...]
    further_anchors: Floats = field(default_factory=lambda: np.zeros(0))
    source: str = ""

    @cached_property
    def digest(self) -> str:
        """Of the numbers and classes in their order, so that it does not depend on how the file was saved."""
        rows = np.column_stack([self.points + 0.0, self.outer]).astype("<f8")
        return hashlib.sha256(f"{rows.shape}".encode() + rows.tobytes()).hexdigest()[:16]

    @cached_property
    def standardisation(self) -> tuple[Floats, Floats]:
        return self.points.mean(axis=0), self.points.std(axis=0)

    @cached_property
    def bounding_box(self) -> tuple[Floats, Floats]:
        """Its centre and half-widths."""
        low, high = self.points.min(axis=0), self.points.max(axis=0)
        return (low + high) / 2, (high - low) / 2

    def to_parquet(self) -> bytes:
        columns = {f"x{axis + 1}": values for axis, values in enumerate(self.points.T)}
        notes = [self.anchors.tolist(), self.name, self.axis_names, self.class_names]
        sink = pa.BufferOutputStream()
        pq.write_table(
            pa.table(columns | {"outer": self.outer}, metadata={"tunnelmap": json.dumps(notes)}), sink
        )
        return bytes(sink.getvalue())

    @classmethod
    def from_parquet(cls, content: bytes) -> Self:
        table = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
        anchors, name, axis_names, class_names = json.loads(table.schema.metadata[b"tunnelmap"])
        *coordinates, outer = (column.to_numpy() for column in table.columns)
        points = np.column_stack(coordinates)
        anchors = np.array(anchors).reshape(-1, points.shape[1])
        return cls(points, outer, anchors, name, tuple(axis_names), tuple(class_names))
