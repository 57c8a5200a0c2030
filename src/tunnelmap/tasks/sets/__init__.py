"""The data sets. Each is one file here, whose `DATA_SET` is chosen by the file's name, as in `data=xor`."""

from tunnelmap.plugins import plugins
from tunnelmap.tasks.sets.data_set import DataSet


def data_sets() -> dict[str, DataSet]:
    return plugins(__name__, "DATA_SET")
