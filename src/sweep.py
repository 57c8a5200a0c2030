"""`python -m src.sweep` is `tunnelmap sweep`, for use in a checkout."""

import sys

from tunnelmap.cli import main

if __name__ == "__main__":
    raise SystemExit(main(["sweep", *sys.argv[1:]]))
