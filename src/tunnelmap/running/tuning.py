"""`tunnelmap tune`: searches some settings for each cell, and measures the best ones on fresh seeds.

The search is seeded, and its networks are stored. So to resume, it runs again and finds them there.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tunnelmap.checks import InputError
from tunnelmap.config.cells import cells_of
from tunnelmap.config.compose import Config, composed
from tunnelmap.config.grid import axes_in
from tunnelmap.config.search import Search, split_search
from tunnelmap.running import terminal
from tunnelmap.running.executors.ray_session import keep_off_the_network
from tunnelmap.running.measuring import checked_measures
from tunnelmap.running.run import Run
from tunnelmap.running.settings import SweepSettings, checked
from tunnelmap.schema import MAX_NETWORKS, MAX_SEED
from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import cell_key, settings_frame
from tunnelmap.store.request import Seeds
from tunnelmap.store.tables import COUNTED_FROM, as_csv, indicators, with_rates
from tunnelmap.training.settings import Cell

# The trials that a cell has under way at once. It is fixed, so that a search is the same on any machine.
_AT_ONCE = 4
# Accuracy only orders the trials that close equally often, as all do where none closes.
_TIE_BREAK = 1e-6


class _Trial(NamedTuple):
    cell: Cell
    closing_rate: float
    score: float


def tune(arguments: Sequence[str]) -> None:
    search, rest = split_search(arguments)
    config = composed(rest, defaults={"out": "runs/tuned"})
    settings, points = _checked(config, search)
    measures, folder = checked_measures(config.values["measures"]), Folder(settings.out)
    folder.check_usable()
    print(
        f"Cells: {len(points):,}. Each gets {search.trials:,} trials of {search.seeds:,} seeds, and then "
        f"{len(settings.seeds):,} fresh seeds.",
        flush=True,
    )
    if settings.dry_run:
        return
    searched = Folder(settings.out / "search")
    with ExitStack() as stack:
        run = Run(replace(settings, out=searched.path), searched, stack)
        with run.adding(config.as_json()) as add:
            best = _best_trials(points, search, _Trials(settings, search, searched, add))
    with ExitStack() as stack:
        chosen = replace(settings, cells=tuple(dict.fromkeys(each.cell for each in best)))
        Run(chosen, folder, stack).complete(config.as_json(), measures)
        table = _table(best, folder, settings, search)
        folder.write("tuned.csv", as_csv(table))
    terminal.print_tuned(table, [name.rpartition(".")[2] for name in search.spaces])
    terminal.print_files(settings.out, settings.wandb_mode)


def _checked(config: Config, search: Search) -> tuple[SweepSettings, list[Config]]:
    """The settings with the ends of each range as axes, which checks them, and each cell's configuration."""
    for name in sorted(search.spaces.keys() & config.typed):
        raise InputError(f"{name} is searched, so it cannot be given too")
    for name in (name for name in ("shard", "refine", "train.start_from") if config.values[name] is not None):
        raise InputError(f"{name} is for sweeps, and cannot be used with tune")
    ends = {name: space.extremes for name, space in search.spaces.items()}
    settings = checked(Config(config.values | ends, config.typed | ends.keys()))
    axes = {name: values for name, values in axes_in(config.values).items() if name not in ends}
    points = [
        config._replace(values=config.values | dict(zip(axes, each, strict=True)))
        for each in product(*axes.values())
    ]
    if (count := len(points) * search.trials * search.seeds) > MAX_NETWORKS:
        raise InputError(f"a search may have at most {MAX_NETWORKS:,} networks, got {count:,}")
    return settings, points


class _Trials:
    """Trains and scores cells, on seeds beyond those that any sweep can ask for."""

    def __init__(
        self,
        settings: SweepSettings,
        search: Search,
        folder: Folder,
        add: Callable[[dict[Cell, Seeds]], None],
    ) -> None:
        self._settings, self._search, self._folder, self._add = settings, search, folder, add
        self._seeds = MAX_SEED + np.arange(search.seeds)

    def cell_at(self, point: Config, suggestion: dict[str, Any]) -> Cell:
        values = {name: space.rounded(suggestion[name]) for name, space in self._search.spaces.items()}
        (cell,) = cells_of(point._replace(values=point.values | values))
        # Like a formula's, a tuned number is no axis of the curves.
        return replace(
            cell, formulas="; ".join([*filter(None, [cell.formulas]), *(f"{x}=tuned" for x in values)])
        )

    def scored(self, cells: list[Cell]) -> list[_Trial]:
        self._add(dict.fromkeys(cells, self._seeds))
        records = self._folder.records(self._settings.box, ["outcome", "test_accuracy"])
        records = records[records["seed"].isin(self._seeds)]
        scores = pd.DataFrame(
            {"closed": records["outcome"] == "closed", "accuracy": records["test_accuracy"].fillna(0)}
        )
        means = (
            scores.groupby(records["cell"], observed=True).mean().loc[list(map(cell_key, cells))].round(12)
        )
        return [
            _Trial(cell, closed, closed + _TIE_BREAK * accuracy)
            for cell, (closed, accuracy) in zip(cells, means.to_numpy().tolist(), strict=True)
        ]


def _best_trials(points: list[Config], search: Search, trials: _Trials) -> list[_Trial]:
    """Each cell has a searcher of its own, and the trials of all cells train together."""
    searchers, done = [_searcher(search) for _ in points], [list[_Trial]() for _ in points]
    for start in range(0, search.trials, _AT_ONCE):
        asked = list(
            product(range(len(points)), map(str, range(start, min(start + _AT_ONCE, search.trials))))
        )
        cells = [trials.cell_at(points[k], searchers[k].suggest(name)) for k, name in asked]
        for (k, name), trial in zip(asked, trials.scored(cells), strict=True):
            searchers[k].on_trial_complete(name, {"score": trial.score})
            done[k].append(trial)
    return [max(own, key=lambda trial: trial.score) for own in done]


def _searcher(search: Search) -> Any:
    keep_off_the_network()
    import optuna
    from ray import tune
    from ray.tune.search.optuna import OptunaSearch

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = {
        name: tune.choice(values) if kind == "choice" else getattr(tune, kind)(*values)
        for name, (kind, values) in search.spaces.items()
    }
    sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=2 * _AT_ONCE, constant_liar=True)
    return OptunaSearch(OptunaSearch.convert_search_space(space), metric="score", mode="max", sampler=sampler)


def _table(best: list[_Trial], folder: Folder, settings: SweepSettings, search: Search) -> pd.DataFrame:
    records = folder.records(settings.box, COUNTED_FROM)
    records = records[records["seed"].isin(settings.seeds)]
    counts = indicators(records).groupby(records["cell"], observed=True).sum()
    rates = with_rates(counts.loc[[cell_key(each.cell) for each in best]]).reset_index(drop=True)
    return (
        settings_frame(each.cell for each in best)
        .join(rates)
        .assign(trials=search.trials, search_seeds=search.seeds, search_rate=[x.closing_rate for x in best])
    )
