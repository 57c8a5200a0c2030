"""Makes sure that every node trains with the driver's code."""

import pickle
import socket
import sys
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from tunnelmap.errors import SAME_CODE, InputError, first_line
from tunnelmap.graph.activations.own import fingerprint, is_same
from tunnelmap.jit.cache import source_digest
from tunnelmap.models.resolving import completed
from tunnelmap.models.settings import ModelSettings
from tunnelmap.sweeps.executors.cluster import worker_nodes
from tunnelmap.tasks.sets.generator import some_points
from tunnelmap.training.settings import Cell
from tunnelmap.user_code import GIVEN, cached_by_path, is_import_path, pickled

_PROBE_SECONDS = 300


class Identity(NamedTuple):
    """A digest of the package's sources, and what stands for each piece of the user's code.

    That is some values of an activation, the input dimension and settings of a class, and some points of a
    function that draws them. The code that no import would find is `given` as a pickle. All is plain data,
    which any node can read.
    """

    sources: str
    activations: tuple[tuple[str, tuple[float, ...]], ...]
    models: tuple[Any, ...] = ()
    draws: tuple[tuple[str, str, tuple[float, ...]], ...] = ()
    given: bytes = b""

    @classmethod
    def of(cls, cells: Collection[Cell]) -> Self:
        names = sorted(filter(is_import_path, {cell.model.activation for cell in cells}))
        own = {cell.model.graph: cell for cell in cells if cell.model.path}.values()
        models = tuple((x.data.dim, *vars(replace(x.model, blueprint=None)).items()) for x in own)
        functions = {(cell.data.function[0], cell.data.args) for cell in cells if cell.data.function}
        return cls(
            sources=_sources(),
            activations=tuple((name, tuple(fingerprint(name))) for name in names),
            models=models,
            draws=tuple((*each, some_points(*each)) for each in sorted(functions)),
            given=pickled(GIVEN) if GIVEN else b"",
        )


def _sources() -> str:
    return source_digest((Path(__file__).parents[2],))


@cached_by_path
def difference(*expected: Any) -> str:
    """How this process's code differs from an `Identity`; empty if it does not."""
    if expected[0] != _sources():
        return "its tunnelmap is not the driver's"
    _, activations, models, draws, given = Identity(*expected)
    try:
        GIVEN.update(pickle.loads(given) if given else {})
    except Exception as error:
        return f"it cannot load the driver's code ({first_line(error)})"
    try:
        for name, values in activations:
            if not is_same(values, fingerprint(name)):
                return f"its {name} is not the driver's"
        for path, args, values in draws:
            if not is_same(values, some_points(path, args)):
                return f"its {path} is not the driver's"
        for dim, *settings in models:
            model = ModelSettings(**dict(settings))
            if completed(model, dim).graph != model.graph:
                return f"its {model.path} is not the driver's"
    except InputError as error:
        return str(error)
    return ""


def check_here(identity: Identity) -> None:
    """For nodes that join later, and for code that changes during a sweep."""
    if cause := difference(*identity):
        if not ((ray := sys.modules.get("ray")) and ray.is_initialized()):
            raise InputError(f"a worker has other code, as {cause}; {SAME_CODE}")
        raise _refusal([f"{socket.gethostname()} ({ray.util.get_node_ip_address()}): {cause}"])


def checked_nodes(identity: Identity) -> list[dict[str, Any]]:
    """The name, resources, hardware and library versions of each worker node of the cluster."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    # A local function travels whole, so it also runs where the package is absent.
    def probe(*expected: Any) -> dict[str, Any]:
        try:
            from tunnelmap import machine
            from tunnelmap.sweeps.executors.identity import difference
        except Exception as error:
            return {"difference": f"it cannot import the driver's tunnelmap ({error})"}
        cause = difference(*expected)
        return {"difference": cause} if cause else machine.hardware() | {"versions": machine.versions()}

    task, nodes = ray.remote(probe), worker_nodes()
    places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes)
    answers = [task.options(num_cpus=0, scheduling_strategy=place).remote(*identity) for place in places]
    found = []
    for node, answer in zip(nodes, answers, strict=True):
        try:
            facts = ray.get(answer, timeout=_PROBE_SECONDS)
        except ray.exceptions.RayError as error:
            if node["NodeID"] not in {each["NodeID"] for each in worker_nodes()}:
                continue
            facts = {"difference": f"it does not answer ({first_line(error)})"}
        name = f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})"
        found.append(facts | {"name": name, **{key: node["Resources"].get(key, 0) for key in ("CPU", "GPU")}})
    if causes := [f"{node['name']}: {node['difference']}" for node in found if "difference" in node]:
        raise _refusal(causes)
    return found


def _refusal(causes: list[str]) -> InputError:
    more = f"; and {len(causes) - 8} more" if len(causes) > 8 else ""
    return InputError(f"every node needs the same code, but on {'; on '.join(causes[:8])}{more}")
