"""`tunnelmap dashboard`: a saved W&B workspace with a panel for each thing that a sweep logs."""

import os
from typing import Any

from tunnelmap.checks import FaultError, InputError, first_line
from tunnelmap.tracking import panels

_ANSWER_SECONDS = 20


def workspace(entity: str, project: str) -> Any:
    from wandb_workspaces import workspaces
    from wandb_workspaces.reports import v2 as reports

    charts = [
        reports.CustomChart(
            # W&B logs a chart's table under the chart's key with this ending.
            query={"summaryTable": {"tableKey": f"{key}_table"}},
            chart_name=panels.CHART_KIND,
            chart_fields=panels.CHART_FIELDS,
            chart_strings=panels.chart_strings(rate),
        )
        for rate, key in panels.CHARTS.items()
    ]
    sections: dict[str, list[Any]] = {
        "Rates against alpha": [*charts, reports.MediaBrowser(media_keys=[panels.FIGURE])],
        "Phase diagrams": [reports.MediaBrowser(media_keys=[key]) for key in panels.HEAT_MAPS.values()],
        "Cells": [reports.WeavePanelSummaryTable(table_name=panels.TABLE)],
        "Typical tunnels": [reports.MediaBrowser(media_keys=[panels.GALLERY], num_columns=4)],
    }
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name="tunnelmap",
        sections=[
            workspaces.Section(name=name, panels=each, is_open=True) for name, each in sections.items()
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
