"""`tunnelmap explore` serves a study to a browser."""

import argparse

from tunnelmap.arguments import whole
from tunnelmap.commands.arguments import folder_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=folder_path, metavar="DIR", help="default: the published results"
    )
    parser.add_argument(
        "--port", default="8731", help="on this machine alone (default: 8731; 0: any free one)"
    )
    parser.add_argument(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="that of a proxy, such as JupyterHub",
    )


def run(arguments: argparse.Namespace) -> None:
    port = whole("--port", arguments.port, 0, 65535)
    from tunnelmap.explorer.server import explore

    explore(arguments.folder, port, arguments.allow_host)
