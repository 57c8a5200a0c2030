"""The losses. Each is one file here, whose `LOSS` is known by the file's name."""

from tunnelmap.plugins import plugins
from tunnelmap.tasks.losses.loss import Loss


def loss_named(name: str) -> Loss:
    loss: Loss = plugins(__name__, "LOSS")[name]
    return loss
