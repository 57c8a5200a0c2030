"""Reads a command line. Only the chosen command's file is imported, since each takes a while to load."""

import argparse
import importlib
import sys
from collections.abc import Sequence
from typing import NoReturn

from tunnelmap.errors import InputError

# Each has a file of its name here, with `add_arguments(parser)` and `run(arguments)`.
_COMMANDS = {
    "sweep": "train and judge a grid of networks",
    "tune": "search some settings for each cell, and measure the best on fresh seeds",
    "merge": "join study folders, such as the parts of shard=3/8",
    "report": "write a study's page, PDF figures, LaTeX tables and CSV files",
    "explore": "browse a study, from its phase diagram down to one proof",
    "dashboard": "save a W&B workspace for the runs of your sweeps",
    "paper": "make the figures of the paper and slides anew, and test their claims",
    "verdict": "judge the networks of a JSON Lines file, or an ONNX model",
    "check": "verify a study's verdicts again, with a separate checker",
    "bench": "time the engines, the verdicts and a whole sweep",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def parsed(argv: Sequence[str] | None) -> argparse.Namespace:
    """The arguments, whose `run(arguments)` carries the command out."""
    words = list(sys.argv[1:] if argv is None else argv)
    parser = _parser(next((word for word in words if word in _COMMANDS), ""))
    arguments, rest = parser.parse_known_args(words)
    # Hydra's users put options between the overrides, where argparse leaves the later ones over.
    if rest and ("settings" not in arguments or any(each.startswith("-") for each in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    getattr(arguments, "settings", []).extend(rest)
    return arguments


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = _Parser(prog="tunnelmap", description="Measure how often narrow ResNets fail through a tunnel.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        # The help of `sweep` is its own, as it lists the presets and the settings too.
        own = commands.add_parser(name, help=summary, add_help=name != "sweep")
        if name == chosen:
            command = importlib.import_module(f"{__package__}.{name}")
            command.add_arguments(own)
            own.set_defaults(run=command.run)
    return parser
