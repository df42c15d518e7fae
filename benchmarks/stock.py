"""The peer for the platform: a space on stock Ray Tune, as a user's own script would run it.

It has ASHA with the same rungs, and HyperOpt with the same priors. It keeps no checkpoint and
exports no winner. Stock Ray calls cloud metadata services as it starts.
"""

import math
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from parfocal.space import Space
from parfocal.trainable import load_trainable

_TRIALS, _DIVERGED = 1000, 1e6


def curve(space: Space, settings: dict[str, Any]) -> Iterator[float]:
    """A trial's scores, as a user's own training function would give them."""
    kind = load_trainable(space.trainable, Path.cwd())
    device: Any = None
    if torch := sys.modules.get("torch"):  # A trainable without it is spared the import.
        torch.set_num_threads(1)
        device = torch.device("cpu")
    config = kind.Config(**space.fixed | settings)
    trainable = kind(config, seed=space.seed, device=device, steps=space.steps)
    for _ in range(space.steps):
        if not math.isfinite(score := trainable.step().get(space.metric, math.nan)):
            yield _DIVERGED
            return
        yield score


def search(
    space: Space, seconds: float | None, *, mlflow: bool, reuse: bool
) -> list[tuple[float, float]]:
    """The time and the score of every step. Tune does not `reuse` workers unless it is told to."""
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler
    from ray.tune.search.hyperopt import HyperOptSearch

    steps: list[tuple[float, float]] = []
    kinds: dict[str, Any] = {
        "uniform": tune.uniform,
        "loguniform": tune.loguniform,
        "int": lambda low, high: tune.randint(low, high + 1),
        "logint": lambda low, high: tune.lograndint(low, high + 1),
        "choice": lambda *values: tune.choice(values),
        "grid": lambda *values: tune.grid_search(values),
    }
    callbacks: list[tune.Callback] = []
    if mlflow:
        from ray.air.integrations.mlflow import MLflowLoggerCallback

        callbacks.append(MLflowLoggerCallback("sqlite:///mlflow.db", experiment_name="stock"))

    class OnTarget(tune.Stopper):
        reached = False

        def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
            steps.append((result["at"], result["score"]))
            self.reached |= space.on_target(result["score"])
            return False

        def stop_all(self) -> bool:
            return self.reached

    def train(settings: dict[str, Any]) -> None:
        for score in curve(space, settings):
            tune.report({"score": score, "at": time.time()})

    searcher = HyperOptSearch(random_state_seed=space.seed, points_to_evaluate=space.starts or None)
    results = tune.Tuner(
        train,
        param_space={name: kinds[d.kind](*d.values) for name, d in space.search.items()},
        tune_config=tune.TuneConfig(
            metric="score",
            mode=space.mode,
            num_samples=(space.trials or _TRIALS) if space.drawn else 1,
            time_budget_s=seconds,
            reuse_actors=reuse,
            search_alg=searcher if space.drawn else None,
            scheduler=ASHAScheduler(
                max_t=space.steps, grace_period=space.grace, reduction_factor=space.reduction_factor
            ),
        ),
        run_config=tune.RunConfig(
            storage_path=str(Path.cwd()), stop=OnTarget(), callbacks=callbacks, verbose=0
        ),
    ).fit()
    if results.errors and not steps:
        raise results.errors[0]
    return steps
