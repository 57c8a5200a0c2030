"""The built-in blocks. Each is an ordinary module that maps h to the next h, just as a user's own does."""

from torch import nn

from tunnelmap.models.blocks.canonical import Canonical
from tunnelmap.models.blocks.highway import Highway
from tunnelmap.models.blocks.outer import Outer
from tunnelmap.models.blocks.post_activation import PostActivation
from tunnelmap.models.blocks.rezero import ReZero

CLASSES: dict[str, type[nn.Module]] = {
    "outer": Outer,
    "canonical": Canonical,
    "rezero": ReZero,
    "highway": Highway,
    "post_activation": PostActivation,
}
