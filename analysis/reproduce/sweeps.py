"""The commands of the published study."""

import subprocess
import sys
from pathlib import Path

_MATCHED = "model.scale_input=delta model.scale_blocks=1/delta model.scale_output=1/delta"
_BELOW_1 = "model.alpha=[0.01,0.0178,0.0316,0.0562,0.1,0.178,0.316,0.562]"
_ABOVE_1 = "model.alpha=[1.78,3.16,5.62,10,17.8,31.6,56.2,100]"
_DECADES = "model.alpha=[0.01,0.1,1,10,100]"
_BOTH_NORMS = "model.batch_norm=[true,false]"
_BOTH_PROTOCOLS = "train.protocol=[plain,rollback]"
_BOUNDED_LINK = (
    "data=link model.batch_norm=false "
    "train.weight_bound=[0.75,1.33,2.37,4.22,7.5,13.3,23.7,42.2,inf] seeds=64"
)
_TRACKED = (
    f"tune model.alpha=[0.01,0.0316,0.1,0.316,1,3.16,10] {_BOTH_NORMS} train.track_every=10 "
    "trials=12 search_seeds=24 seeds=96"
)

# By the name of its folder, a sentence on each study and the commands that make it.
STUDIES = {
    "time": (
        "Training is tracked every ten epochs, over α, for Adam and for SGD with and without momentum, "
        "each at a learning rate that was tuned for its cell on other seeds.",
        [
            f"{_TRACKED} search.train.lr=loguniform(1e-3,3)",
            f"{_TRACKED} train.optimizer=sgd train.momentum=[0,0.9] search.train.lr=loguniform(1e-2,30)",
        ],
    ),
    "bound": (
        "Each block's weights are held to a norm B, over α and B, with the larger of ε and δ at 1.",
        ["sweep +grid=bound seeds=96"],
    ),
    # From α = 1 on, the matched factors are 1, and the networks would be those of `bound`.
    "bound-matched": (
        "The weight bound at α < 1, with the matched factors, which change training but not what a "
        "network can express.",
        [f"sweep +grid=bound {_BELOW_1} {_MATCHED} seeds=96"],
    ),
    "bound-eps": (
        "The weight bound at α > 1, with ε = 1 in place of δ = 1.",
        [f"sweep +grid=bound {_ABOVE_1} model.eps=1 seeds=96"],
    ),
    "link": (
        "Networks of width 3 and 4 learn to tell two linked rings apart, over α and depth.",
        ["sweep +grid=link seeds=64"],
    ),
    "link-bound": (
        "Networks of width 3 learn the linked rings under a weight bound B.",
        [f"sweep {_BOUNDED_LINK} model.alpha=[0.1,0.316,1]"],
    ),
    "link-bound-matched": (
        "The linked rings under a weight bound B, with the matched factors.",
        [f"sweep {_BOUNDED_LINK} model.alpha=[0.1,0.316] {_MATCHED}"],
    ),
    "ode": (
        "Narrow and augmented neural ODEs learn Circle, and are judged by their exact flow.",
        [f"sweep model=ode model.width=[2,3] train.epochs=40 train.lr=0.03 {_BOTH_PROTOCOLS} seeds=256"],
    ),
    "refined": (
        "The crossovers of the default network are narrowed down with more cells and fresh seeds.",
        ["sweep +grid=alpha seeds=32 refine=alpha refine_width=0.05"],
    ),
    "plane": (
        "ε and δ vary apart from each other, at depth 10 without batch norm.",
        ["sweep +grid=plane model.depth=10 seeds=48"],
    ),
    "plane-batch-norm": (
        "ε and δ vary apart from each other, at depth 10 with batch norm.",
        ["sweep +grid=plane model.depth=10 model.batch_norm=true seeds=48"],
    ),
    "phase": (
        "The main grid over α, depth, initial scale and batch norm, with the larger of ε and δ at 1.",
        ["sweep +grid=phase model.init_scale=[0.01,1,10] seeds=64"],
    ),
    "depth-laws": (
        "δ is 1, 1/√depth or 1/depth at ε = 1, as the depth grows to 80.",
        [f"sweep model.depth=[5,10,20,40,80] model.delta=[1,1/sqrt(depth),1/depth] {_BOTH_NORMS} seeds=64"],
    ),
    "width": (
        "Networks of width 3, one more than their input, over α.",
        ["sweep +grid=width model.width=3 seeds=64"],
    ),
    "epochs": (
        "Training lasts from 30 to 1,000 epochs, over α.",
        ["sweep +grid=epochs seeds=64"],
    ),
    "blocks": (
        "ReZero and highway blocks take the place of the paper's, over α.",
        [f"sweep {_DECADES} model.block=[rezero,highway] {_BOTH_NORMS} seeds=64"],
    ),
    "figure16": (
        "The setting of the paper's Figure 16, under plain Adam and under the authors' rollback.",
        [f"sweep model.delta=0.1 model.depth=20 train.epochs=100 {_BOTH_PROTOCOLS} seeds=1280"],
    ),
    "figure17": (
        "The default network at α = 1, under plain Adam and under the authors' rollback.",
        [f"sweep {_BOTH_PROTOCOLS} seeds=640"],
    ),
    "gated": (
        "The tutorial's gated block, a user's own class, over α. It is published with its weights.",
        [f"sweep {_DECADES} model.block=examples.own_block.mine.Gate seeds=64"],
    ),
    "examples": (
        "A few networks at three α, published with their weights and histories.",
        ["sweep model.alpha=[0.01,1,10] train.track_every=30 seeds=8"],
    ),
}
# These are published with their weights. The first could not be trained again without its code.
WHOLE = ("gated", "examples")
BOUNDED = ("bound", "bound-matched", "bound-eps")


def run_all(runs: Path) -> None:
    """Trains what each study's folder still lacks."""
    for name, (_, commands) in STUDIES.items():
        for command in commands:
            where = ["device=cpu", "executor=local", "wandb.mode=disabled", f"out={runs / name}"]
            words = ["tunnelmap", *command.split(), *where]
            print(*words, flush=True)
            if status := subprocess.call([sys.executable, "-m", *words]):
                sys.exit(status)
