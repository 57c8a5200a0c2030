"""A user's points, as a study keeps them."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tunnelmap.arrays import Floats, Ids


@dataclass(frozen=True, eq=False)
class Table:
    """`labels` has the number of each point's class. `anchors` has one for each cluster of the `inner` one.

    Of two classes the inner is 0, and more are numbered in the order of their names. The names are for
    display. A study keeps neither `inner`, nor the `further_anchors`, nor the words on the `source`.
    """

    points: Floats
    labels: Ids
    anchors: Floats
    name: str
    axis_names: tuple[str, ...]
    class_names: tuple[str, ...]
    further_anchors: Floats = field(default_factory=lambda: np.zeros(0))
    inner: int = 0
    source: str = ""

    @cached_property
    def digest(self) -> str:
        """Of the numbers and classes in their order, so that it does not depend on how the file was saved."""
        rows = np.column_stack([self.points + 0.0, self.labels]).astype("<f8")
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
        labels = {"label": self.labels} if len(self.class_names) > 2 else {"outer": self.labels > 0}
        sink = pa.BufferOutputStream()
        pq.write_table(pa.table(columns | labels, metadata={"tunnelmap": json.dumps(notes)}), sink)
        return bytes(sink.getvalue())

    @classmethod
    def from_parquet(cls, content: bytes) -> Self:
        table = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
        anchors, name, axis_names, class_names = json.loads(table.schema.metadata[b"tunnelmap"])
        *coordinates, labels = (column.to_numpy() for column in table.columns)
        points = np.column_stack(coordinates)
        anchors = np.array(anchors).reshape(-1, points.shape[1])
        return cls(points, labels.astype(np.int64), anchors, name, tuple(axis_names), tuple(class_names))
