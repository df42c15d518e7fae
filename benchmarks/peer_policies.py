"""Ray's and Optuna's own classes, on recorded curves and under the rules of `parfocal replay`.

Each is told the row to which its draw has snapped, and has the rungs that Parfocal has.
"""

import itertools
import logging
import math
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
import optuna
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.hyperopt import HyperOptSearch

from parfocal.replay import Bench
from parfocal.space import Settings

MOST_STEPS = 3000

Snap = Callable[[Settings], Settings]
Judge = Callable[[int, float], bool]
"""Takes a step's number and loss. True if the trial goes on."""
Tuner = Callable[[Snap], Judge]
"""Begins a trial."""


def ray_asha(bench: Bench, seed: int, *, hyperopt: bool) -> Tuner:
    kinds: dict[str, Any] = {"uniform": tune.uniform, "loguniform": tune.loguniform}
    kinds["int"] = lambda low, high: tune.randint(low, high + 1)
    space = {name: kinds[d.kind](*d.values) for name, d in bench.space.search.items()}
    steps, numbers, rng = bench.space.steps, itertools.count(), np.random.default_rng(seed)
    scheduler: Any = ASHAScheduler(metric="loss", mode="min", max_t=steps, reduction_factor=3)
    searcher: Any = HyperOptSearch(random_state_seed=seed)
    searcher.set_search_properties("loss", "min", space)

    def begin(snap: Snap) -> Judge:
        trial = mock.NonCallableMock(["trial_id"], trial_id=str(next(numbers)))
        if hyperopt:
            settings = snap(searcher.suggest(trial.trial_id))
            drawn = searcher._get_hyperopt_trial(trial.trial_id)["misc"]["vals"]
            drawn.update({name: [value] for name, value in settings.items()})
        else:
            snap({name: domain.sample(random_state=rng) for name, domain in space.items()})
        scheduler.on_trial_add(None, trial)

        def judge(step: int, loss: float) -> bool:
            result = {"loss": loss, "training_iteration": step}
            if scheduler.on_trial_result(None, trial, result) == scheduler.CONTINUE:
                return True
            if hyperopt:
                searcher.on_trial_complete(trial.trial_id, result)
            return False

        return judge

    return begin


def optuna_hyperband(bench: Bench, seed: int) -> Tuner:
    optuna.logging.set_verbosity(logging.ERROR)
    kinds: Any = optuna.distributions
    space = {
        name: (kinds.IntDistribution if d.is_whole else kinds.FloatDistribution)(
            *d.values, log=d.is_log
        )
        for name, d in bench.space.search.items()
    }
    study = optuna.create_study(
        study_name=str(seed),  # Its hash assigns the brackets.
        sampler=optuna.samplers.TPESampler(seed=seed),
        pruner=optuna.pruners.HyperbandPruner(1, bench.space.steps, reduction_factor=3),
    )

    def begin(snap: Snap) -> Judge:
        trial = study.ask(space)
        storage: Any = study._storage
        storage.get_trial(trial._trial_id).params.update(snap(trial.params))

        def judge(step: int, loss: float) -> bool:
            trial.report(loss, step)
            if math.isnan(loss) or trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                return False
            if step == bench.space.steps:
                study.tell(trial, loss)
            return step < bench.space.steps

        return judge

    return begin


def steps_to_target(bench: Bench, tuner: Tuner, target: float, workers: int) -> int:
    """At most MOST_STEPS, which flatters a peer that needs more."""
    rows: list[int] = []

    def snap(settings: Settings) -> Settings:
        rows.append(bench.nearest(settings, rows))
        return bench.curves.settings[rows[-1]]

    def employ() -> tuple[Judge, Any]:
        return tuner(snap), enumerate(bench.curves.scores[rows[-1]], 1)

    busy = [employ() for _ in range(workers)]
    for steps in range(1, MOST_STEPS):
        judge, curve = busy[worker := (steps - 1) % workers]
        step, loss = next(curve)
        if loss <= target:
            return steps
        if not judge(step, loss):
            if len(rows) == len(bench.curves.settings):
                break
            busy[worker] = employ()
    return MOST_STEPS
