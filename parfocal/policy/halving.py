"""Asynchronous successive halving with pause and promotion (Li et al., MLSys 2020)."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from parfocal.history import History
from parfocal.policy.rungs import UNSCORED, Rung
from parfocal.trial import Trial

CONTENDERS = 8
"""How many of the trials that wait at one rung keep their checkpoints."""


class Job(NamedTuple):
    """Train a trial up to a step. A number that no trial has yet asks for a new one."""

    trial: int
    until: int
    repeat_of: int | None = None


class Halving:
    def __init__(self, history: History) -> None:
        self._history, self._space = history, history.space
        self._top = Rung(self._space.steps)
        self._brackets = [
            [Rung(step, first=not i) for i, step in enumerate(self._space.rungs[bracket:-1])]
            for bracket in range(self._space.brackets)
        ]
        self._ladder = sorted(itertools.chain(*self._brackets), key=lambda rung: rung.step)
        self._members: list[set[int]] = [set() for _ in self._brackets]
        self._between_rungs: set[int] = set()
        for trial in history.drawn:
            self.observe(trial)

    def observe(self, trial: Trial) -> None:
        """Bring the rungs up to date with one trial."""
        if trial.repeat_of is not None:
            return
        self._members[trial.bracket].add(trial.number)
        resting = trial.state in ("paused", "cut") and trial.step == trial.until
        for rung in self._rungs(trial.bracket):
            finished = trial.state == "finished" and rung is self._top
            step = trial.step if finished else rung.step
            if trial.lost and step <= trial.until:
                # Last at every rung, so that it gives up the places that it had taken.
                rung.file(trial.number, math.inf, waiting=False)
                rung.price(trial.number, None)
            elif step <= trial.step:
                score = trial.scores[step - 1]
                loss = UNSCORED if score is None else self._space.loss(score)
                rung.file(trial.number, loss, waiting=finished or (resting and step == trial.step))
                rung.price(trial.number, trial.costs[step - 1] if trial.costs else None)
        self._between_rungs.discard(trial.number)
        if trial.state == "paused" and not (resting and trial.step):
            self._between_rungs.add(trial.number)

    def jobs(self) -> Iterator[Job]:
        """All that is worth doing now, the most urgent first."""
        trials = self._history.trials
        for number in sorted(self._between_rungs):
            yield self._onwards(trials[number])
        for rung in reversed(self._ladder):
            yield from (self._onwards(trials[n]) for n in self._promoted(rung))
        if self.undrawn():
            yield Job(len(trials), self._rungs(self.next_bracket())[0].step)
        elif self._space.pauses:
            # No more trials will come to fill the rungs. Rounding up takes their best to the end.
            for rung in self._ladder:
                numbers = rung.promotable(self._ample_places(rung))
                yield from (self._onwards(trials[n]) for n in (*numbers, *rung.unbeaten()))

    def undrawn(self) -> float:
        """How many new trials may still come."""
        limit = self._space.trials or math.inf
        return 0 if self._history.on_plateau else max(limit - len(self._history.drawn), 0)

    def at_once(self, trial: Trial) -> Job | None:
        """For a trial that has come to a rung and cannot wait there: on, or never."""
        for rung in self._rungs(trial.bracket)[:-1]:
            if rung.step == trial.step and trial.state == "cut":
                if rung.better(trial.number) < max(self._ample_places(rung), 1):
                    return self._onwards(trial)
                if trial.number in rung.unbeaten():
                    return self._onwards(trial)
        return None

    def next_bracket(self) -> int:
        """The bracket that is furthest behind Hyperband's equal shares of the steps."""

        def cost(bracket: int) -> float:
            return (len(self._members[bracket]) + 0.5) * self.mean_steps(bracket)

        return min(range(len(self._brackets)), key=cost)

    def mean_steps(self, bracket: int) -> float:
        """The steps that a trial of this bracket takes on average."""
        steps = [0, *(rung.step for rung in self._rungs(bracket))]
        factor = self._space.reduction_factor
        return sum((steps[i + 1] - steps[i]) / factor**i for i in range(len(steps) - 1))

    def contenders(self) -> list[Trial]:
        """The paused trials that have a chance, best first."""
        most = CONTENDERS if self._space.pauses else 0
        waiting = (number for rung in self._ladder for number in rung.waiting(most))
        trials = [self._history.trials[number] for number in (*self._between_rungs, *waiting)]
        return sorted(trials, key=self._history.standing)

    def outranked(self, trial: Trial) -> set[int]:
        """Who is no contender now that this trial has come to rest: itself, or one it displaced."""
        step = self._space.steps if trial.state == "finished" else trial.step
        for rung in self._rungs(trial.bracket):
            if rung.step == step:
                best = rung.waiting(CONTENDERS + 1)
                return {trial.number, *best} - {*best[:CONTENDERS], *rung.unbeaten()}
        return set()

    def best(self, most: int) -> set[int]:
        """Trials among which are the best `most`."""
        found: set[int] = set()
        for rung in [self._top, *reversed(self._ladder)]:
            if len(found) < most:
                found.update(rung.best(most))
        return found

    def leader(self) -> Trial | None:
        """The best finished trial."""
        return next((self._history.trials[n] for n in self._top.waiting(1)), None)

    def _promoted(self, rung: Rung) -> Iterator[int]:
        """Who goes on from a rung while more trials may come to it."""
        if not self._space.pauses:  # Only its best is worth training again from the seed.
            yield from rung.promotable(1)
            return
        factor = self._space.reduction_factor
        places = int(len(rung) / factor)
        # While draws improve, most new trials are in the top share, and far more than that share
        # would go on. So a rung that has promoted its share makes room only for a new best. Not
        # the first: the draws chase its scores, and only the next rung can show that they mislead.
        spent = rung.promoted >= places and not rung.first
        yield from rung.promotable(min(places, 1) if spent else places)
        if len(rung) >= factor:
            yield from rung.unbeaten()
        for trial in self._history.drawn[: len(self._space.starts) * len(self._space.cells)]:
            if trial.step == rung.step and trial.state == "paused" and self._is_favoured(trial):
                yield trial.number

    def _is_favoured(self, trial: Trial) -> bool:
        """A prior or a hint need not wait for rivals for as long as it holds its own."""
        rungs = [rung for rung in self._rungs(trial.bracket) if rung.step <= trial.step]
        return bool(rungs) and all(
            rung.place(trial.number) < self._ample_places(rung) for rung in rungs
        )

    def _ample_places(self, rung: Rung) -> int:
        return math.ceil(len(rung) / self._space.reduction_factor)

    def _rungs(self, bracket: int) -> list[Rung]:
        return [*self._brackets[bracket], self._top]

    def _onwards(self, trial: Trial) -> Job:
        ahead = next(rung.step for rung in self._rungs(trial.bracket) if rung.step > trial.step)
        return Job(trial.number, max(ahead, trial.until))
