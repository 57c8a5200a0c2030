"""Makes sure that every node trains with the driver's code."""

import functools
import socket
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from tunnelmap.checks import InputError, first_line
from tunnelmap.graph.imported import fingerprint, is_import_path, is_same
from tunnelmap.jit.cache import source_digest
from tunnelmap.models.settings import ModelSettings
from tunnelmap.running.executors.cluster import worker_nodes
from tunnelmap.training.settings import Cell

_PROBE_SECONDS = 300


class Identity(NamedTuple):
    """A digest of the package's sources, some values of each of the user's activations, and their classes.

    A class is given as its input dimension and its settings. All is plain data, which any node can read.
    """

    sources: str
    activations: tuple[tuple[str, tuple[float, ...]], ...]
    models: tuple[Any, ...] = ()

    @classmethod
    def of(cls, cells: Collection[Cell]) -> Self:
        names = sorted(filter(is_import_path, {cell.model.activation for cell in cells}))
        own = {cell.model.graph: cell for cell in cells if cell.model.path}.values()
        models = tuple((x.data.dim, *vars(replace(x.model, blueprint=None)).items()) for x in own)
        return cls(_sources(), tuple((name, tuple(fingerprint(name))) for name in names), models)


def _sources() -> str:
    return source_digest((Path(__file__).parents[2],))


@functools.cache
def difference(
    sources: str, activations: tuple[tuple[str, tuple[float, ...]], ...], models: tuple[Any, ...] = ()
) -> str:
    """How this process's code differs from an `Identity`; empty if it does not."""
    if sources != _sources():
        return "its tunnelmap is not the driver's"
    try:
        for name, values in activations:
            if not is_same(values, fingerprint(name)):
                return f"its {name} is not the driver's"
        for dim, *settings in models:
            model = ModelSettings(**dict(settings))
            if model.completed(dim).graph != model.graph:
                return f"its {model.path} is not the driver's"
    except InputError as error:
        return str(error)
    return ""


def check_here(identity: Identity) -> None:
    """For nodes that join later, and for code that changes during a sweep."""
    if cause := difference(*identity):
        import ray

        raise _refusal([f"{socket.gethostname()} ({ray.util.get_node_ip_address()}): {cause}"])


def checked_nodes(identity: Identity) -> list[dict[str, Any]]:
    """The name, resources, hardware and library versions of each worker node of the cluster."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    # A local function travels whole, so it also runs where the package is absent.
    def probe(*expected: Any) -> dict[str, Any]:
        try:
            from tunnelmap import machine
            from tunnelmap.running.executors.identity import difference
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
