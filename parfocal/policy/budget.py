"""How long the work that is left will take, judged by the work that has been timed."""

import copy
import itertools
import statistics
from typing import Self

from parfocal.history import History
from parfocal.trial import Trial

_MARGIN = 1.1
_CLOSING_SECONDS = 1.0
"""For stopping Ray and bringing MLflow up to date."""
_RECENT_TRIALS = 30
_MOST_EXPORT_GROWTH = 1.5
_LEVER = 1.5
"""How much longer a trial must have trained for its export to show the growth."""


class Budget:
    """Estimates at one moment. A trial of None stands for one that is not drawn yet."""

    def __init__(self, history: History, total: float, now: float, leader: Trial | None) -> None:
        self._history = history
        self.total = total
        self.left = total - history.seconds(now) - _CLOSING_SECONDS
        timed = (trial for trial in reversed(history.trials) if trial.steps)
        recent = list(itertools.islice(timed, _RECENT_TRIALS))
        self._usual_pace = statistics.median([_pace(trial) for trial in recent] or [0])
        self._usual_setup = statistics.median([trial.setup for trial in recent] or [0])
        self._timed = _timed_exports(history)
        held = history.exported
        self._owed = (
            self._export(leader) if leader and not (held and held.trial == leader.number) else 0
        )

    def less(self, seconds: float) -> Self:
        """What remains when so much is kept for later."""
        rest = copy.copy(self)
        rest.total, rest.left = self.total - seconds, self.left - seconds
        return rest

    def training(self, trial: Trial | None, until: int) -> float:
        """Seconds to take a trial from its checkpoint to that step."""
        if trial and trial.steps:
            return _MARGIN * (trial.setup + _pace(trial) * (until - trial.checkpoint))
        return _MARGIN * (self._usual_setup + self._usual_pace * until)

    def before_export(self, trial: Trial | None) -> float:
        """Seconds for which training may go on, if this trial or the leader is then exported."""
        return self.left - max(self._export(trial), self._owed)

    def slack(self, trial: Trial | None) -> float:
        """Seconds to spare if this trial is now trained to the end and exported."""
        return self.before_export(trial) - self.training(trial, self._history.space.steps)

    def to_rehearse(self, contenders: list[Trial]) -> Trial | None:
        """Whom to export unfinished: the first, and a second if that may free much of the time."""
        paused = (trial for trial in contenders if trial.checkpoint == trial.step > 0)
        if not self._timed:
            return next(paused, None)
        trained, seconds = self._timed[-1]
        longer = (trial for trial in paused if trial.seconds > _LEVER * trained)
        return next((t for t in longer if self._export(t) - seconds > self.left / 4), None)

    def _export(self, trial: Trial | None) -> float:
        """Seconds to export a trial once it is trained.

        An export may refit, so this follows the line through those that were timed. While there
        is only one, all of its time is taken to grow with training.
        """
        pace = _pace(trial) if trial and trial.steps else self._usual_pace
        trained = min(pace * self._history.space.steps, self.total / 2)
        x0, y0 = self._timed[0] if len(self._timed) > 1 else (0, 0)
        x1, y1 = self._timed[-1] if self._timed else (0, 0)
        growth = min(max((y1 - y0) / (x1 - x0), 0), _MOST_EXPORT_GROWTH) if x1 != x0 else 0
        return y1 + growth * max(trained - x1, 0)


def _timed_exports(history: History) -> list[tuple[float, float]]:
    """Seconds of training and of the export that followed, with the least trained first."""
    timed = {}
    for export in history.exports[-3:]:
        steps = history.trials[export.trial].steps[: export.step]
        timed[sum(step.seconds for step in steps)] = export.seconds
    return sorted(timed.items())


def _pace(trial: Trial) -> float:
    """Seconds for each step. The first often warms up, and counts only while it is alone."""
    if trial.step == 1:
        return trial.seconds
    return (trial.seconds - trial.steps[0].seconds) / (trial.step - 1)
