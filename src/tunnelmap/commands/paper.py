"""`tunnelmap paper` makes the paper's figures anew."""

import argparse

from tunnelmap.commands.arguments import folder_path
from tunnelmap.paper.run import paper


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "figure", nargs="?", metavar="figure=NAME", help="draw only this one, such as figure=16"
    )
    parser.add_argument(
        "--out", type=folder_path, default="runs/paper", metavar="DIR", help="default: runs/paper"
    )


def run(arguments: argparse.Namespace) -> None:
    print(paper(arguments.out, arguments.figure and arguments.figure.removeprefix("figure=")))
