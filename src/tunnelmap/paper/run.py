"""Runs the experiments, and writes their figures, `claims.csv` and the page."""

import base64
import math
from collections import Counter
from pathlib import Path

import pandas as pd
from matplotlib import pyplot

from tunnelmap.analysis.figures.style import files_of, for_files
from tunnelmap.analysis.pages import rendered
from tunnelmap.arguments import choice
from tunnelmap.errors import InputError
from tunnelmap.paper import (
    adjoint,
    conversions,
    floor,
    gradients,
    limits,
    min_width,
    odes,
    regimes,
    shallow,
    theorems,
    trained,
    training,
)
from tunnelmap.paper.result import CORRECTED, HOLDS, NOT_REPRODUCED, Claim, Materials
from tunnelmap.store.folder import Folder
from tunnelmap.sweeps.combined import combined_sweeps

_NUMBERED = [*trained.EXPERIMENTS, *regimes.EXPERIMENTS]
EXPERIMENTS = {
    each.name: each
    for each in (
        *sorted(_NUMBERED, key=lambda each: int(each.name) if each.name.isdecimal() else 9),
        training.EXPERIMENT,
        theorems.EXPERIMENT,
        conversions.EXPERIMENT,
        limits.EXPERIMENT,
        odes.EXPERIMENT,
        adjoint.EXPERIMENT,
        *shallow.EXPERIMENTS,
        min_width.EXPERIMENT,
        floor.EXPERIMENT,
        gradients.EXPERIMENT,
    )
}
FIGURES = [name for name, each in EXPERIMENTS.items() if each.has_figure]


def paper(out: Path, figure: str | None, effort: float = 1.0) -> Path:
    """Returns the page, or the one `figure`. Trained networks are kept in `study/`, and not trained again."""
    chosen = (
        [EXPERIMENTS[choice("figure", figure, FIGURES)]] if figure is not None else list(EXPERIMENTS.values())
    )
    if (out / "index.html").exists() and not (out / "claims.csv").exists():
        raise InputError(f"{out} has an index.html of its own, which would be overwritten")
    folder, claims, figures = Folder(out), list[Claim](), []
    with folder.locked(), for_files():
        commands = {
            name: f"seeds={math.ceil(each.seeds * effort)} {text}"
            for each in chosen
            for name, text in each.sweeps.items()
        }
        study, rows = combined_sweeps(commands, out / "study") if commands else (None, {})
        for experiment in chosen:
            result = experiment.run(
                Materials({name: rows[name] for name in experiment.sweeps}, study, effort)
            )
            print(
                experiment.title,
                *(f"  {x.status}: {x.claim}: {x.measured}" for x in result.claims),
                sep="\n",
                flush=True,
            )
            claims += result.claims
            if result.figure is not None:
                # One layout leaves too little room for the titles of square panels.
                result.figure.draw_without_rendering()
                caption = f"{result.caption} {result.figure.get_label()}".strip()
                result.figure.set_label(caption)
                files = files_of(f"figures/{experiment.name}", result.figure, 130)
                pyplot.close(result.figure)
                for name, content in files.items():
                    folder.write(name, content)
                image = base64.b64encode(files[f"figures/{experiment.name}.png"]).decode()
                figures.append((experiment, image, caption))
        if figure is not None:
            return out / "figures" / f"{figure}.png"
        counts = Counter(each.status for each in claims)
        tally = ", ".join(f"{counts[status]} “{status}”" for status in (HOLDS, CORRECTED, NOT_REPRODUCED))
        summary = f"Of {len(claims)} claims: {tally}."
        folder.write("claims.csv", pd.DataFrame(claims).to_csv(index=False).encode())
        folder.write(
            "index.html", rendered("paper/page.html", summary=summary, claims=claims, figures=figures)
        )
    return out / "index.html"
