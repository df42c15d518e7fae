"""A rung: the trials that have reached one step, in order of their loss there."""

import bisect
import math
from collections.abc import Iterator

from parfocal.policy.front import pareto

UNSCORED = -math.inf
"""The loss of a trial that has no score yet. It cannot be judged, so it goes on."""


class Rung:
    def __init__(self, step: int, *, first: bool = False) -> None:
        self.step, self.first = step, first
        self._ranked: list[tuple[float, int]] = []
        self._waiting: list[tuple[float, int]] = []
        self._filed: dict[int, tuple[float, bool]] = {}
        self._points: dict[int, tuple[float, float]] = {}
        self._front: list[int] = []
        self.promoted = 0
        """How many have gone further."""

    def __len__(self) -> int:
        return len(self._ranked)

    def file(self, trial: int, loss: float, *, waiting: bool) -> None:
        """Enter a trial, or correct its entry. One that is `waiting` has gone no further."""
        if trial in self._filed:
            old_loss, waited = self._filed[trial]
            self.promoted -= not waited and math.isfinite(old_loss)
            for entries in self._lists(*self._filed[trial]):
                del entries[bisect.bisect_left(entries, (old_loss, trial))]
        self._filed[trial] = loss, waiting
        self.promoted += not waiting and math.isfinite(loss)
        for entries in self._lists(loss, waiting):
            bisect.insort(entries, (loss, trial))

    def price(self, trial: int, cost: float | None) -> None:
        """Give a filed trial its second objective, or take that away."""
        loss, _ = self._filed[trial]
        if cost is None or not math.isfinite(loss):
            if self._points.pop(trial, None):
                self._front = pareto(self._points)
        elif trial not in self._points:
            self._points[trial] = loss, cost
            self._front = pareto({n: self._points[n] for n in (*self._front, trial)})

    def unbeaten(self) -> list[int]:
        """The waiting trials that no other beats on both objectives."""
        return [trial for trial in self._front if self._filed[trial][1]]

    def place(self, trial: int) -> int:
        """How many are better, or as good and older."""
        return bisect.bisect_left(self._ranked, (self._filed[trial][0], trial))

    def better(self, trial: int) -> int:
        """How many are strictly better."""
        return bisect.bisect_left(self._ranked, (self._filed[trial][0], -1))

    def best(self, most: int) -> list[int]:
        return [trial for _, trial in self._ranked[:most]]

    def waiting(self, most: int) -> list[int]:
        """The best waiting trials, in order."""
        return [trial for _, trial in self._waiting[:most]]

    def promotable(self, places: int) -> Iterator[int]:
        """The waiting trials that are among the best `places` of all, best first."""
        for loss, trial in self._waiting:
            if loss != UNSCORED and self.place(trial) >= places:
                return
            yield trial

    def _lists(self, loss: float, waiting: bool) -> list[list[tuple[float, int]]]:
        return [self._ranked] * (loss != UNSCORED) + [self._waiting] * waiting
