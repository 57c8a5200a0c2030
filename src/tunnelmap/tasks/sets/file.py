"""The points of a user's file. Each seed splits them anew into training and test points."""

from typing import Any

import numpy as np

from tunnelmap import schema
from tunnelmap.arrays import Floats
from tunnelmap.tasks.reading.user_file import given_anchors, table_in
from tunnelmap.tasks.sets.data_set import DataSet
from tunnelmap.tasks.settings import MARGIN, DataSettings, fields_with


class File(DataSet):
    reads = ("noise", "path", "columns", "label", "decimal", "classes", "inner", "anchors")

    def resolved(self, given: schema.Data) -> dict[str, Any]:
        table = table_in(given, given.anchors is not None)
        return fields_with(table, given_anchors(given.anchors, table.points.shape[1]), given)

    def box(self, data: DataSettings) -> float:
        return MARGIN

    def rows(self, data: DataSettings, random: np.random.Generator) -> Floats:
        assert data.table is not None
        return np.column_stack([data.table.points, data.table.labels])[random.permutation(self.size(data))]


DATA_SET = File()
