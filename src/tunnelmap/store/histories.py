"""The tracked epochs of a study's networks, as one table, and the first epochs at which things held."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tunnelmap.errors import InputError
from tunnelmap.store import shards
from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import EPOCH, argument_columns
from tunnelmap.store.shards import FIRST_TIMES, FOLDS, STEP
from tunnelmap.store.tables import measure_columns


def histories_of(folder: Folder, table: pd.DataFrame) -> pd.DataFrame:
    """A row for each tracked epoch of these networks, which have their `shard` and `row` and keep them."""
    tracked = table[table["track_every"] > 0]
    if tracked.empty:
        raise InputError("no network was tracked; run the sweep again with train.track_every=10, say")
    steps, owners = _steps(folder, tracked)
    # A user's argument or measure may have had one of these names first.
    measures = measure_columns(tracked)
    renamed = {name: f"{name}_value" for name in (EPOCH, FOLDS) if name in measures}
    renamed |= {x: f"{text}_{x}" for (text, _), x in argument_columns(tracked).items() if x in (EPOCH, FOLDS)}
    rows = tracked.iloc[owners].reset_index(drop=True)
    # A measure was taken of the trained network alone.
    rows.loc[(steps[EPOCH] != rows["epochs"]).to_numpy(), measures] = np.nan
    rows = rows.rename(columns=renamed)
    rows.insert(list(rows.columns).index("seed") + 1, EPOCH, steps.pop(EPOCH))
    return rows.assign(**{str(name): values for name, values in steps.items()})


def _steps(folder: Folder, tracked: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """In the order of the networks, and the place of each step's network among those."""
    parts, owners = [], []
    for name, places in tracked.groupby("shard", observed=True).indices.items():
        stored = shards.read(folder.shards / str(name), ["history"])["history"]
        histories = stored.take(tracked["row"].to_numpy()[places]).combine_chunks()
        parts.append(_complete(pa.Table.from_struct_array(histories.flatten())))
        owners.append(np.repeat(places, pc.list_value_length(histories)))
    order = np.argsort(np.concatenate(owners), kind="stable")
    return pa.concat_tables(parts).take(order).to_pandas(use_threads=False), np.concatenate(owners)[order]


def _complete(steps: pa.Table) -> pa.Table:
    """Without the weights, and with empty columns for what an earlier release did not record."""
    fields = [field for field in STEP if field.name != "weights"]
    return pa.table(
        {
            x.name: steps[x.name] if x.name in steps.column_names else pa.nulls(len(steps), x.type)
            for x in fields
        }
    )


def first_times(steps: Sequence[shards.Row]) -> dict[str, int]:
    """From judged steps, each of which says whether it `is_certified`, and which are its `folded` blocks."""
    uncertified, folded, closed = (
        next((step for step in steps if holds(step)), None)
        for holds in (
            lambda x: not x["is_certified"],
            lambda x: x["folded"],
            lambda x: x["outcome"] == "closed",
        )
    )
    epochs = [step[EPOCH] if step else shards.NEVER for step in (uncertified, folded, closed)]
    block = min(folded["folded"]) if folded else shards.NEVER
    return dict(zip(FIRST_TIMES, [*epochs, block], strict=True))
