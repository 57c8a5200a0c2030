"""The built-in blocks. Each is one file here, whose `BLOCK` is chosen by the file's name.

A block is an ordinary module that maps h to the next h, just as a user's own does.
"""

import pkgutil

from tunnelmap.networks.blocks import PAPER_BLOCKS

# Read from the names of the files, so that checking a setting does not load PyTorch.
BLOCK_NAMES = tuple(dict.fromkeys([*PAPER_BLOCKS, *(each.name for each in pkgutil.iter_modules(__path__))]))
