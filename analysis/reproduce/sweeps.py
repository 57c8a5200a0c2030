"""The commands of the published study."""

import subprocess
import sys
from pathlib import Path

_MATCHED = (
    "model.scale_input=min(delta,1) model.scale_blocks=1/min(delta,1) model.scale_output=1/min(delta,1)"
)
_DEPTHS = "model.depth=[2,5,10,20,40,80] seeds=256"
_BOTH_PROTOCOLS = "train.protocol=[plain,rollback]"

# By the name of its folder, the settings of each sweep.
SWEEPS = {
    **{
        grid: f"+grid={grid}"
        for grid in ("phase", "bound", "plane", "protocol", "scope", "eps", "epochs", "xor", "width")
    },
    "bound-matched": f"+grid=bound model.eps=1 {_MATCHED}",
    # From δ = 1 on, the matched factors are 1, and the networks are those of `plane`.
    "plane-matched": f"+grid=plane model.delta=[0.01,0.0178,0.0316,0.0562,0.1,0.178,0.316,0.562] {_MATCHED}",
    "plane-batch-norm": "+grid=plane model.depth=10 model.batch_norm=true",
    "depth-laws": f"{_DEPTHS} model.delta=[1,1/sqrt(depth),1/depth] model.batch_norm=[true,false]",
    "depth-laws-matched": f"{_DEPTHS} model.delta=[1/sqrt(depth),1/depth] model.batch_norm=false {_MATCHED}",
    "blocks": "+grid=alpha model.block=[rezero,highway]",
    "gated": "model.block=examples.own_block.mine.Gate model.alpha="
    "[0.01,0.0178,0.0316,0.0562,0.1,0.178,0.316,0.562,1,1.78,3.16,5.62,10,17.8,31.6,56.2,100]",
    "figure16": f"model.delta=0.1 model.depth=20 train.epochs=100 {_BOTH_PROTOCOLS} seeds=5120",
    "figure17": f"{_BOTH_PROTOCOLS} seeds=2560",
    "refined": "+grid=alpha seeds=32 refine=alpha refine_width=0.05",
}
TUNED = "+grid=alpha search.train.lr=loguniform(1e-3,10) trials=24"
BOXES = (2, 2.5, 5, 10)
# A whole study with its weights and histories, small enough to be published with them.
EXAMPLES = "model.alpha=[0.01,1,10] train.track_every=30 seeds=8"


def run(settings: str, out: Path, command: str = "sweep") -> Path:
    """Trains what the folder still lacks."""
    where = ["device=cpu", "executor=local", "wandb.mode=disabled", f"out={out}"]
    words = ["tunnelmap", command, *settings.split(), *where]
    print(*words, flush=True)
    if status := subprocess.call([sys.executable, "-m", *words]):
        sys.exit(status)
    return out
