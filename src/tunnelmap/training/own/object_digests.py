"""The digest of a library's object, such as a distribution or a table, which is the same in every process."""

import datetime
import hashlib
import io
import pickle
import random
from contextlib import suppress
from pathlib import PurePath

import numpy as np
import torch

from tunnelmap.graph.tracing.texts import coarsely, plain

_OF_THE_PROCESS = (
    *(random.Random, np.random.Generator, np.random.RandomState, torch.Generator),
    *(PurePath, datetime.date),
)


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: object) -> str | None:
        """What is written in place of a value whose own pickle differs from process to process."""
        if isinstance(value, torch.Tensor):
            return coarsely(value.detach().cpu().double().numpy()).hex()
        if isinstance(value, set | frozenset):
            return plain(value)
        return type(value).__name__ if isinstance(value, _OF_THE_PROCESS) else None


def digest_of(value: object) -> str:
    """It is empty for an object that cannot be pickled."""
    pickler = _Pickler(written := io.BytesIO())
    # Without a memo, it does not matter which equal parts are one object.
    pickler.fast = True
    with suppress(Exception):
        pickler.dump(value)
        return hashlib.sha256(written.getvalue()).hexdigest()[:16]
    return ""
