"""`tunnelmap dashboard` saves a W&B workspace."""

import argparse

from tunnelmap.tracking.dashboard import dashboard


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--entity", help="user or team (default: WANDB_ENTITY, else that of your key)")
    parser.add_argument("--project", help="default: WANDB_PROJECT, else tunnelmap")
    parser.add_argument("--dry-run", action="store_true", help="print the workspace, and contact nothing")


def run(arguments: argparse.Namespace) -> None:
    print(dashboard(arguments.entity, arguments.project, arguments.dry_run))
