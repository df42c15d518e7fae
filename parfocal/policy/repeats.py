"""Running the finalists again under other seeds, once the search has chosen them."""

import heapq
import math
from collections.abc import Iterator

from parfocal.history import History
from parfocal.policy.budget import Budget
from parfocal.policy.halving import CONTENDERS, Job
from parfocal.trial import Trial

_FEWEST_FINALISTS = 3


class Repeats:
    def __init__(self, history: History) -> None:
        self._history, self._space = history, history.space

    def jobs(self) -> Iterator[Job]:
        """Every finalist gets its second seed before any gets its third."""
        history, end = self._history, self._space.steps
        if self._space.seeds == 1 or any(trial.state == "running" for trial in history.drawn):
            return
        finalists = self._finalists()
        repeats = [repeat for trial in finalists for repeat in trial.repeats]
        if waiting := [t for t in (*finalists, *repeats) if t.state in ("paused", "cut")]:
            yield from (Job(trial.number, end) for trial in waiting)
        for trial in sorted(finalists, key=lambda trial: len(trial.repeats)):
            if trial.state == "finished" and len(trial.repeats) + 1 < self._space.seeds:
                yield Job(len(history.trials), end, repeat_of=trial.number)

    def reserve(self, budget: Budget) -> float:
        """The seconds of a budget to keep for the repeats."""
        workers = max(self._history.busy_seconds / (budget.total - budget.left), 1)
        rounds = math.ceil(_FEWEST_FINALISTS * (self._space.seeds - 1) / workers)
        return min(rounds * budget.training(None, self._space.steps), budget.total / 2)

    def _finalists(self) -> list[Trial]:
        """The best third of the finished trials, by their first seeds alone."""
        scored = [trial for trial in self._history.drawn if trial.value is not None]
        third = sum(trial.state == "finished" for trial in scored) // 3
        count = min(max(third, _FEWEST_FINALISTS), CONTENDERS)
        return heapq.nsmallest(count, scored, key=self._history.first_standing)
