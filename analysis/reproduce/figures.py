"""The published figures, from the published outcomes alone."""

from pathlib import Path

from matplotlib import pyplot

import tunnelmap as tm
from analysis.reproduce.findings import networks


def draw_all(folder: Path) -> None:
    phase = networks("phase")
    usual = phase.query("init_scale == 1")
    figures = {
        "depth": tm.plot_phases(usual),
        "scale": tm.plot_phases(phase, y="init_scale"),
        "barrier": tm.plot_phases(usual, "barrier"),
        "scaling": tm.plot_scaling(usual),
        **{
            name: tm.plot_phases(networks(name), y=name)
            for name in ("protocol", "eps", "epochs", "box", "width")
        },
        "scope": tm.plot_phases(networks("scope"), y="init_scope"),
        "xor": tm.plot_phases(networks("xor")),
    }
    folder.mkdir(exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=200 if name == "depth" else 140)
        pyplot.close(figure)
