"""`tunnelmap tune`: searches some settings for each cell, and measures the best ones on fresh seeds.

The search is seeded, and its networks are stored. So to resume, it runs again and finds them there.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from itertools import product
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tunnelmap.config.cells import cells_of
from tunnelmap.config.compose import Config, composed
from tunnelmap.config.grid import MAX_CELLS, axes_in
from tunnelmap.config.search import Search, split_search
from tunnelmap.errors import InputError
from tunnelmap.schema import MAX_NETWORKS, MAX_SEED
from tunnelmap.store.folder import Folder
from tunnelmap.store.keys import cell_key, settings_frame
from tunnelmap.store.repair import make_usable
from tunnelmap.store.request import Seeds
from tunnelmap.store.tables import COUNTED_FROM, as_csv, indicators, with_rates
from tunnelmap.sweeps import terminal
from tunnelmap.sweeps.executors.ray_session import keep_off_the_network
from tunnelmap.sweeps.measuring import checked_measures
from tunnelmap.sweeps.planning.plan import plan
from tunnelmap.sweeps.planning.settings import (
    SweepSettings,
    as_in_study,
    check_drawn,
    check_seconds,
    checked,
    drawn_sizes,
)
from tunnelmap.sweeps.run import Run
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
    seconds, measures = (
        _seconds_within_limits(settings, points, search),
        checked_measures(config.values["measures"]),
    )
    folder, searched = Folder(settings.out), Folder(settings.out / "search")
    for each in (folder, searched):
        make_usable(each, settings.box, settings.dry_run)
    with nullcontext() if settings.dry_run else folder.locked():
        # What the last sweep would refuse, such as a changed activation, is refused before the search.
        plan(replace(settings, seeds=range(0)), folder, folder.records(settings.box, (), lambda _: None))
        print(
            f"Cells: {len(points):,}. Each gets {search.trials:,} trials of {search.seeds:,} seeds, and then "
            f"{len(settings.seeds):,} fresh seeds.",
            flush=True,
        )
        if settings.dry_run:
            terminal.print_expected(seconds, settings.gpus or settings.workers)
            return
        with ExitStack() as stack:
            run = Run(replace(settings, out=searched.path, track_every=0), searched, stack)
            with run.adding(config.as_json()) as add:
                best = _best_trials(points, search, _Trials(settings, search, searched, add))
        with ExitStack() as stack:
            cells = as_in_study((each.cell for each in best), folder.path, settings.box)
            best = [each._replace(cell=cell) for each, cell in zip(best, cells, strict=True)]
            cells = tuple(dict.fromkeys(cells))
            Run(replace(settings, cells=cells), folder, stack).complete(config.as_json(), measures)
        table = _table(best, folder, settings, search)
        folder.write("tuned.csv", as_csv(table))
    terminal.print_tuned(table, [name.rpartition(".")[2] for name in search.spaces])
    terminal.print_files(settings.out, settings.wandb_mode)


def _checked(config: Config, search: Search) -> tuple[SweepSettings, list[Config]]:
    """The settings with the ends of each range as axes, which checks them, and each cell's configuration."""
    if twice := search.spaces.keys() & config.typed:
        raise InputError(f"{min(twice)} is searched, so it cannot be given too")
    if of_sweeps := [x for x in ("shard", "refine", "train.start_from") if config.values[x] is not None]:
        raise InputError(f"{of_sweeps[0]} is for sweeps, and cannot be used with tune")
    settings = checked(_at_the_ends(config, search))
    axes = {name: values for name, values in axes_in(config.values).items() if name not in search.spaces}
    points = [
        config._replace(values=config.values | dict(zip(axes, each, strict=True)))
        for each in product(*axes.values())
    ]
    return settings, points


def _at_the_ends(config: Config, search: Search) -> Config:
    ends = {name: space.extremes for name, space in search.spaces.items()}
    return Config(config.values | ends, config.typed | ends.keys())


def _seconds_within_limits(settings: SweepSettings, points: list[Config], search: Search) -> float:
    """The time of the search and its sweep. The limits allow for a search that stays at the costliest end."""
    networks = search.trials * search.seeds + len(settings.seeds)
    for name, count, most in (("networks", networks, MAX_NETWORKS), ("cells", search.trials, MAX_CELLS)):
        if len(points) * count > most:
            raise InputError(f"a search may have at most {most:,} {name}, got {len(points) * count:,}")
    ends = [cells_of(_at_the_ends(point, search)) for point in points]
    seconds = [list(map(settings.seconds_for, cells)) for cells in ends]
    check_seconds("this search may need", networks * sum(map(max, seconds)))
    sizes = [drawn_sizes(cells) for cells in ends]
    if any(len(each) > 1 for each in sizes):
        # The search moves the function's arguments, so each trial has draws of its own.
        check_drawn(networks * sum(max(each, default=0) for each in sizes))
    else:
        check_drawn((search.seeds + len(settings.seeds)) * sum(drawn_sizes(settings.cells)))
    return networks * sum(map(fmean, seconds))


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
        cells = cells_of(point._replace(values=point.values | values))
        (cell,) = as_in_study(cells, self._folder.path, self._settings.box)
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
