"""The losses. Each is one file here, whose `LOSS` is known by the file's name."""

from tunnelmap.plugins import plugins
from tunnelmap.tasks.losses.loss import Loss


def losses() -> dict[str, Loss]:
    return plugins(__name__, "LOSS")
