"""The tables on training time that the report and W&B share."""

import pandas as pd

from tunnelmap.analysis.stats.estimates import rates
from tunnelmap.analysis.stats.frames import axes_of
from tunnelmap.store.keys import EPOCH
from tunnelmap.store.shards import FIRST_EPOCHS
from tunnelmap.store.study import Study

# A frame of histories takes about 1 kB a row.
MOST_STEPS = 500_000


def steps_in(networks: pd.DataFrame) -> int:
    """How many rows the study's histories have. Where a column of the user's is called epoch, it is 0."""
    tracked = networks.loc[networks["track_every"] > 0, ["epochs", "track_every"]]
    return int((-(-tracked["epochs"] // tracked["track_every"]) + 1).sum()) * (EPOCH not in networks)


def histories_if_few(study: Study) -> pd.DataFrame | None:
    return study.histories if 0 < steps_in(study.networks) <= MOST_STEPS else None


def first_epochs(networks: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """`rates` of each column of first epochs that the tracked networks have."""
    tracked = networks[networks["track_every"] > 0]
    return {name: rates(tracked, name, axes_of(networks)) for name in FIRST_EPOCHS if name in tracked}
