"""`tunnelmap dashboard`: a saved W&B workspace with a panel for each thing that a sweep logs."""

import os
from typing import Any

from tunnelmap.errors import FaultError, InputError, first_line
from tunnelmap.proofs.goals.goal import Words
from tunnelmap.tracking import charts, panels

_ANSWER_SECONDS = 20
# A small grid leaves these panels empty, so their section starts closed.
_FURTHER = "Further curves of large grids"


def workspace(entity: str, project: str) -> Any:
    from wandb_workspaces import workspaces
    from wandb_workspaces.reports import v2 as reports

    def chart(rate: str, number: int) -> Any:
        return reports.CustomChart(
            # W&B logs a chart's table under the chart's key with this ending.
            query={"summaryTable": {"tableKey": f"{charts.keys(panels.CHARTS[rate])[number - 1]}_table"}},
            chart_name=charts.KIND,
            chart_fields=charts.FIELDS,
            chart_strings=charts.strings(f"{charts.heading(rate, Words())}, chart {number}"),
        )

    first = [chart(rate, 1) for rate in panels.CHARTS]
    further = [chart(rate, number) for number in range(2, charts.MAX_CHARTS + 1) for rate in panels.CHARTS]
    sections: dict[str, list[Any]] = {
        "Rates against alpha": [*first, reports.MediaBrowser(media_keys=[panels.FIGURE])],
        _FURTHER: further,
        "Phase diagrams": [reports.MediaBrowser(media_keys=[key]) for key in panels.HEAT_MAPS.values()],
        "Cells": [reports.WeavePanelSummaryTable(table_name=panels.TABLE)],
        "Typical tunnels": [reports.MediaBrowser(media_keys=[panels.GALLERY], num_columns=4)],
    }
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name="tunnelmap",
        sections=[
            workspaces.Section(name=name, panels=each, is_open=name != _FURTHER)
            for name, each in sections.items()
        ],
    )


def dashboard(entity: str | None, project: str | None, dry_run: bool) -> str:
    """The address of the saved workspace, or with `dry_run` what would be sent."""
    os.environ.update(WANDB_ERROR_REPORTING="false", WANDB_SILENT="true")
    import wandb

    entity = entity or os.environ.get("WANDB_ENTITY")
    project = project or os.environ.get("WANDB_PROJECT", "tunnelmap")
    if dry_run:
        return str(workspace(entity or "", project)._to_model().model_dump_json(by_alias=True, indent=2))
    try:
        entity = entity or wandb.Api(timeout=_ANSWER_SECONDS).default_entity
        if not entity:
            raise InputError("W&B knows no default entity for this key; name one with --entity")
        return str(workspace(entity, project).save().url)
    except InputError:
        raise
    except wandb.errors.UsageError as error:
        raise InputError(
            f"{first_line(error)} (set WANDB_API_KEY, or see the panels with --dry-run)"
        ) from None
    except Exception as error:
        raise FaultError(f"W&B did not save the workspace: {first_line(error)}") from None
