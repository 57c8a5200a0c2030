"""Times a few epochs on the card and on a core, to tell where a trial is done sooner."""

import functools
import time

from tunnelmap.training.engines.choice import ON_THE_CPU, load_engine
from tunnelmap.training.ensemble import Ensemble
from tunnelmap.training.settings import Cell, Member

_EPOCHS = 10
# With more networks than these, the time for each hardly falls.
_MOST_ON_A_CARD, _ON_A_CORE = 1024, {"simd": 16, "torch": 128}


def is_card_faster(shape: Cell, engine: str, networks: int, cores: float, device: str = "cuda") -> bool:
    """Than so many cores together."""
    peer = ON_THE_CPU[engine]
    on_card = _seconds_each(shape, engine, device, min(networks, _MOST_ON_A_CARD))
    return on_card < _seconds_each(shape, peer, "cpu", min(networks, _ON_A_CORE[peer])) / cores


@functools.lru_cache(maxsize=256)
def _seconds_each(shape: Cell, engine: str, device: str, networks: int) -> float:
    # Few seeds, as each one's points must be drawn.
    ensemble, train = Ensemble([Member(shape, k % 16) for k in range(networks)]), load_engine(engine)
    train(ensemble, range(1), device)
    began = time.perf_counter()
    train(ensemble, range(min(_EPOCHS, shape.train.epochs)), device)
    return (time.perf_counter() - began) / networks
