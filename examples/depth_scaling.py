"""Which residual weight keeps a deep network able to close the region: δ = 1/√L, or δ = 1/L?

Run it with `python examples/depth_scaling.py`. Further arguments are settings, such as `seeds=512`.
"""

import sys

import matplotlib.pyplot as plt

import tunnelmap as tm

figure, ax = plt.subplots(figsize=(5, 3.4), layout="constrained")
for name, formula, marker in (("sqrt", "1/sqrt(depth)", "o"), ("linear", "1/depth", "s")):
    grid = "model.depth=[2,5,10,20,40]", f"model.delta={formula}", "seeds=64"
    study = tm.sweep(*grid, *sys.argv[1:], out=f"runs/depth-{name}")
    rates = tm.rates(study.networks, by=["depth"])
    print(f"δ = {formula}\n{rates.round(2).to_string(index=False)}")
    ax.plot("depth", "expressivity", data=rates, marker=marker, label=f"δ = {formula}")
    ax.fill_between("depth", "expressivity_low", "expressivity_high", data=rates, alpha=0.2, label="_")
ax.set(xscale="log", xlabel="depth L", ylabel="share of networks that close", ylim=(0, 1.02))
ax.set_xticks(rates["depth"], rates["depth"])
ax.minorticks_off()
ax.legend(title=f"{rates['networks'].min()} networks a point, 95% intervals")
figure.savefig("runs/depth-scaling.png", dpi=150)
