"""How steep do networks get? A measure of one's own becomes a column, and works wherever accuracy does.

Run it with `python examples/own_measure.py`. Further arguments are settings, such as `seeds=512`.
"""

import sys

import numpy as np

import tunnelmap as tm


def steepness(network):
    """The logarithm of the largest gradient of the logit at a training point."""
    return np.log10(np.linalg.norm(network.gradient(network.data.points), axis=1).max())


grid = "model.alpha=[0.01,0.1,1,10]", "model.depth=[3,10]", "seeds=64"
study = tm.sweep(*grid, *sys.argv[1:], measures=[steepness], out="runs/steepness")
print(tm.rates(study.networks, "steepness").round(2).to_string(index=False))
print(tm.rates(study.networks, "steepness", by=["outcome"]).round(2).to_string(index=False))
tm.plot_phases(study.networks, "steepness").savefig("runs/steepness.png", dpi=200)
