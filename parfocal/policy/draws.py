"""The settings of each new trial: grid cells in turn; priors, chance or a model for the rest."""

import json
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from parfocal.history import History
from parfocal.policy.cube import folded, units
from parfocal.policy.halving import Halving
from parfocal.space import Settings
from parfocal.trial import Trial

if TYPE_CHECKING:
    from parfocal.policy.model import Model

_RANDOM_TRIALS = 8
"""The model starts when so many trials have been judged."""
_RANDOM_SHARE = 0.1
_RANDOM_CANDIDATES = 32
_POOL, _BEST, _SPREAD = 64, 24, 16
"""The model sees no more trials than these, so a draw never grows slower."""
_NEAR = 0.15
_REDRAWS = 100


class Draws:
    def __init__(self, history: History, halving: Halving) -> None:
        self._history, self._space, self._halving = history, history.space, halving
        self._starts = units(self._space.search, self._space.starts)
        self._tried: set[str] = set()
        self._noted = 0

    def next(self) -> Settings:
        trials, space = self._history.drawn, self._space
        turn, index = divmod(len(trials), len(space.cells))
        cell = space.cells[index]
        if not space.drawn:
            return cell
        rng = np.random.default_rng([space.seed, len(trials)])
        points = self._random(rng)
        if turn < len(space.starts):
            settings = self._at(points[0], cell | space.starts[turn])
        elif len(pool := self._pool()) >= _RANDOM_TRIALS and rng.random() > _RANDOM_SHARE:
            settings = self._at(self._model.choose(pool, cell, points, rng), cell)
        else:
            settings = self._at(points[0], cell)
        # Trials share their seed, so the same settings again would give the same curve.
        self._tried.update(_key(trial.settings) for trial in trials[self._noted :])
        self._noted = len(trials)
        for _ in range(_REDRAWS):
            if _key(settings) not in self._tried:
                break
            settings = self._at(rng.random(len(space.search)), cell)
        return settings

    @cached_property
    def _model(self) -> Model:
        from parfocal.policy.model import Model  # SciPy and HyperOpt take half a second to import.

        return Model(self._history)

    def _at(self, point: np.ndarray, given: Settings) -> Settings:
        search = zip(self._space.search.items(), point, strict=True)
        return self._space.applying({name: d.from_unit(unit) for (name, d), unit in search} | given)

    def _random(self, rng: np.random.Generator) -> np.ndarray:
        """Points anywhere or, for half of them, near a prior or a hint."""
        points = rng.random((_RANDOM_CANDIDATES, len(self._space.search)))
        if not len(self._starts):
            return points
        spread = [_NEAR * dimension.is_ordered for dimension in self._space.search.values()]
        near = folded(rng.normal(rng.choice(self._starts, len(points)), spread))
        return np.where(np.isnan(near) | (rng.random((len(points), 1)) < 0.5), points, near)

    def _pool(self) -> list[Trial]:
        """Judged trials: the best, some from all along the way, and the latest."""
        history, drawn, grace = self._history, self._history.drawn, self._space.grace
        best = sorted(
            (history.trials[n] for n in self._halving.best(_BEST)), key=history.first_standing
        )
        spread = drawn[:: len(drawn) // _SPREAD + 1]
        pool = dict.fromkeys([*best[:_BEST], *spread, *reversed(drawn[-2 * _POOL :])])
        return [trial for trial in pool if trial.is_judged(grace)][:_POOL]


def _key(settings: Settings) -> str:
    return json.dumps(settings, sort_keys=True)
