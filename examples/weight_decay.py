"""Does weight decay move the window of α in which most networks close the region?

Run it with `python examples/weight_decay.py`. Further arguments are settings, such as `seeds=512`.
"""

import sys

import tunnelmap as tm

study = tm.sweep(
    "model.alpha=[0.01,0.0316,0.1,0.316,1,3.16,10]",
    "train.optimizer=adamw",
    "train.weight_decay=[0,0.03,0.3]",
    "seeds=64",
    *sys.argv[1:],
    out="runs/weight-decay",
)
print(tm.crossovers(study.networks).round(3).to_string(index=False))
print(tm.compare(study.networks, "weight_decay", 0, 0.3).round(3).to_string(index=False))
tm.plot_phases(study.networks, y="weight_decay").savefig("runs/weight-decay.png", dpi=200)
