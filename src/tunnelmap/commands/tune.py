"""`tunnelmap tune` searches some settings for each cell."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "example: tunnelmap tune model.alpha=0.01 'search.train.lr=loguniform(1e-3,1)' trials=40"
    parser.add_argument(
        "settings",
        nargs="*",
        metavar="KEY=VALUE",
        help="those of sweep, search.NAME=RANGE, trials and search_seeds",
    )


def run(arguments: argparse.Namespace) -> None:
    from tunnelmap.sweeps.tuning import tune

    tune(arguments.settings)
