"""The record that each command leaves in the study: what was asked, on what, and what it cost."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from tunnelmap import machine
from tunnelmap.store.folder import Folder
from tunnelmap.sweeps.planning.jobs import Cost
from tunnelmap.sweeps.planning.settings import SweepSettings


class CommandRecord:
    def __init__(
        self, folder: Folder, config: dict[str, Any], settings: SweepSettings, nodes: list[dict[str, Any]]
    ) -> None:
        self._folder = folder
        # With the part, since the records of parts that began together meet in a merge.
        part = f"-{settings.part}of{settings.parts}" * (settings.parts > 1)
        self._name = f"commands/{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z{part}.json"
        self._content: dict[str, Any] = {
            "config": config,
            "versions": machine.versions(),
            "hardware": machine.hardware(with_cards=settings.gpus > 0) | {"gpus": settings.gpus},
            "nodes": nodes,
            "request": settings.request.to_json(),
        }
        folder.write_json(self._name, self._content)

    def add_costs(self, costs: Sequence[Cost], networks: int) -> None:
        if not costs:
            return
        self._content["cost"] = {
            "networks": networks,
            "first_result_at": min(cost.ended for cost in costs),
            "working_seconds": max(cost.ended for cost in costs) - min(cost.began for cost in costs),
            "training_cpu_seconds": sum(cost.training for cost in costs),
            "verdict_cpu_seconds": sum(cost.verdicts for cost in costs),
            "worker_peak_bytes": max(cost.memory for cost in costs),
            "driver_peak_bytes": machine.peak_memory(),
        }
        self._folder.write_json(self._name, self._content)
