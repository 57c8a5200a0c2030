"""`tunnelmap verdict` judges the networks of a file."""

import argparse
import ast
import json
import math
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tunnelmap.arguments import whole
from tunnelmap.errors import InputError, InputWarning
from tunnelmap.networks.formats.exchange import read_records
from tunnelmap.networks.meaning import at_level, checked_level
from tunnelmap.networks.network import Network
from tunnelmap.networks.place import Box, checked_half_width, sides_of
from tunnelmap.proofs.intake import as_network
from tunnelmap.proofs.judge import check_judgeable
from tunnelmap.proofs.queries import verdict
from tunnelmap.schema import MAX_DIM


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="one network a line, in the exchange format, or FILE.onnx")
    parser.add_argument(
        "--box",
        help="half-width of the domain, or a rectangle such as '[[-1,1],[0,5]]' "
        "(default: each network's own, else 2.5)",
    )
    parser.add_argument(
        "--level", help="the region is where the output is below this (default: a logit of 0)"
    )
    parser.add_argument("--dim", help="the input dimension, where an ONNX file leaves it open")
    parser.add_argument("--inner", help="the class that is asked about, from 0, of an ONNX file's scores")


def run(arguments: argparse.Namespace) -> None:
    box = None if arguments.box is None else _box(arguments.box)
    level = None if arguments.level is None else checked_level("--level", arguments.level)
    dim = None if arguments.dim is None else whole("--dim", arguments.dim, 1, MAX_DIM)
    inner = None if arguments.inner is None else whole("--inner", arguments.inner, 0, 2**31)
    for line, network in _checked_networks(arguments.file, dim, box, level, inner):
        result = {name: x for name, x in asdict(verdict(network, box=box, level=level)).items() if x != ""}
        result |= {} if inner is None else {"inner": inner}
        # JSON has no infinity, so a bound that says nothing is null.
        barrier = result["barrier"] and [x if math.isfinite(x) else None for x in result["barrier"]]
        print(json.dumps({"line": line, **result, "barrier": barrier}), flush=True)


def _box(text: str) -> Box:
    with suppress(ValueError, SyntaxError):
        if (sides := sides_of("--box", ast.literal_eval(text))) is not None:
            return sides
    return checked_half_width("--box", text)


def _checked_networks(
    file: Path, dim: int | None, box: Box | None, level: float | None, inner: int | None
) -> list[tuple[int, Network]]:
    """All the file's networks with their lines, so that a bad one stops the command before any work."""
    is_onnx, networks = file.suffix.lower() == ".onnx", []
    records: Iterable[tuple[int, Any]] = read_records(file)
    if is_onnx:
        records = [(1, Network.from_onnx(file, dim=dim, inner=inner))]
    elif inner is not None:
        raise InputError(
            f"--inner is for an ONNX file with several scores, and the networks of {file} have one"
        )
    first_lines: dict[str, int] = {}
    for line, record in records:
        try:
            with warnings.catch_warnings(record=True) as notes:
                warnings.simplefilter("always", InputWarning)
                network = as_network(record if is_onnx else Network.from_dict(record), dim, box=box)
            for note in notes:
                first_lines.setdefault(str(note.message), line)
            check_judgeable(network)
            at_level(network, level, "--level")
            networks.append((line, network))
        except InputError as error:
            raise InputError(f"{file}{f', line {line}' * (not is_onnx)}: {error}") from None
    if not networks:
        raise InputError(f"{file} holds no networks")
    for message, line in first_lines.items():
        warnings.warn(f"{file}, from line {line}: {message}", InputWarning, stacklevel=1)
    return networks
