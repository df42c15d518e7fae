"""Choosing settings by what the trials so far have shown."""

import math

import numpy as np

from parfocal.history import History
from parfocal.policy import tpe
from parfocal.policy.cube import folded, snapped, units
from parfocal.policy.merit import merits
from parfocal.policy.surrogate import Surrogate
from parfocal.space import Settings
from parfocal.trial import Trial

_PROPOSALS, _BESIDE = 64, 32
_OPTIMISM = 1.5
"""A candidate counts as so many standard deviations better than expected."""
_CROWDING = 0.6
"""Keeps the draws from piling up on what is best early. More would blur a smooth optimum."""
_TOO_COSTLY = 2.0


class Model:
    """TPE proposes, and a Gaussian process chooses. All cells of a grid inform both."""

    def __init__(self, history: History) -> None:
        self._space = history.space
        self._points: dict[Trial, np.ndarray] = {}

    def choose(
        self, pool: list[Trial], cell: Settings, others: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The most promising point, of its own candidates and `others`: (n, settings)."""
        search = self._space.search
        self._points = {trial: self._point(trial) for trial in pool}
        x, y = np.array([*self._points.values()]), merits(self._space, pool)
        if self._space.tradeoff and rng.random() < 0.5:
            y += _TOO_COSTLY * _above_a_random_cost(pool, rng)
        good = x[y.argsort(kind="stable")[: max(3, math.ceil(len(y) / 10))]]
        proposed = [
            tpe.propose(dimension, column, _PROPOSALS, rng)
            for dimension, column in zip(search.values(), good.T, strict=True)
        ]
        points = np.vstack([np.transpose(proposed), self._beside(good, rng), others])
        given = units(search, [cell])
        candidates = snapped(search, np.where(np.isnan(given), points, given))
        mean, deviation, neighbours = Surrogate(search, x, y).predict(candidates)
        return points[np.argmin(mean - _OPTIMISM * deviation + _CROWDING * np.log1p(neighbours))]

    def _beside(self, good: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Points about the best trial, which close in on it as the good ones do."""
        good = np.nan_to_num(good, nan=0.5)
        ordered = [dimension.is_ordered for dimension in self._space.search.values()]
        return folded(rng.normal(good[0], good.std(0) * ordered, (_BESIDE, len(ordered))))

    def _point(self, trial: Trial) -> np.ndarray:
        known = self._points.get(trial)
        return units(self._space.search, [trial.settings])[0] if known is None else known


def _above_a_random_cost(pool: list[Trial], rng: np.random.Generator) -> np.ndarray:
    """A new limit for each draw spreads the draws along the whole Pareto front."""
    costs = np.array([trial.cost for trial in pool], float)
    return costs > rng.choice(costs)
