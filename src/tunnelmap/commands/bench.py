"""`tunnelmap bench` times the engines and the verdicts."""

import argparse

from tunnelmap.commands.arguments import folder_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--quick", action="store_true", help="only check that it runs; too short to measure")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--gpu", action="store_true", help="check and time the GPU's kernels instead")
    either.add_argument(
        "--against", type=folder_path, metavar="DIR", help="the src folder of another release to time"
    )


def run(arguments: argparse.Namespace) -> None:
    if arguments.gpu:
        from tunnelmap.bench.gpu import bench_gpu

        bench_gpu(arguments.quick)
    else:
        from tunnelmap.bench.report import bench

        bench(arguments.quick, arguments.against)
