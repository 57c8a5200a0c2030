"""`tunnelmap report` writes a study's page, figures and tables."""

import argparse

from tunnelmap.analysis.report.build import report
from tunnelmap.commands.arguments import folder_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=folder_path, metavar="DIR")


def run(arguments: argparse.Namespace) -> None:
    print(report(arguments.folder))
