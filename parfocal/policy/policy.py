"""The decisions of a search: successive halving, fitted into the budget."""

from parfocal.errors import suggest
from parfocal.history import History
from parfocal.policy.budget import Budget
from parfocal.policy.draws import Draws
from parfocal.policy.halving import Halving, Job
from parfocal.policy.repeats import Repeats
from parfocal.records import Drawn
from parfocal.trial import Trial

_FAILURES_TO_STOP = 5


class Policy:
    def __init__(self, history: History) -> None:
        self._history = history
        self.halving = Halving(history)
        self._draws = Draws(history, self.halving)
        self._repeats = Repeats(history)

    def draw(self, job: Job) -> Drawn:
        """The new trial that a job asks for."""
        if job.repeat_of is None:
            return Drawn(job.trial, self._draws.next(), self.halving.next_bracket())
        return Drawn(job.trial, self._history.trials[job.repeat_of].settings, 0, job.repeat_of)

    def budget(self, now: float) -> Budget | None:
        total = self._history.runs[-1].budget
        return Budget(self._history, total, now, self.halving.leader()) if total else None

    def next(self, now: float) -> Job | None:
        """What a free worker should do. Asking changes nothing."""
        if self._history.on_target:
            return None
        job, budget = next(self.halving.jobs(), None), self.budget(now)
        if not budget:
            return job or next(self._repeats.jobs(), None)
        if stopgap := self._until_rehearsed(budget):
            return stopgap
        job = job and self._within(budget.less(self._repeats.reserve(budget)), job)
        return job or next((j for j in self._repeats.jobs() if budget.slack(self._of(j)) > 0), None)

    def at_once(self, trial: Trial, now: float) -> Job | None:
        """The job with which a trial that has come to a rung keeps its worker."""
        if not self._history.space.pauses:
            return self.halving.at_once(trial)
        job = self.next(now)
        if not job or job.trial != trial.number:
            return None
        # Work that will have to be broken off needs a new stint, whose deadline is up to date.
        budget = self.budget(now)
        late = budget and budget.training(trial, job.until) > budget.before_export(trial)
        return None if late else job

    def hopeless(self) -> str | None:
        """Why the search should stop, if no trial of it can be expected to succeed."""
        trials, metric = self._history.trials, self._history.space.metric
        if metric not in self._history.metrics and any(
            trial.step == self._history.space.steps for trial in trials
        ):
            return self.why_no_winner()
        failed = [] if self.halving.leader() else [t for t in trials if t.state == "failed"]
        if len(failed) < _FAILURES_TO_STOP:
            return None
        # A trial that is paused short of the step at which the others failed has proved nothing.
        furthest = max(trial.step for trial in failed)
        if any(trial.step > furthest and not trial.lost for trial in trials):
            return None
        if failed[:_FAILURES_TO_STOP] == trials[:_FAILURES_TO_STOP]:
            return f"The first {_FAILURES_TO_STOP} trials failed. {_cause(failed[0])}"
        if furthest and len(failed) >= 2 * _FAILURES_TO_STOP:
            return (
                f"No trial got past step {furthest}, and {len(failed)} failed. {_cause(failed[0])}"
            )
        return None

    def why_no_winner(self) -> str:
        history, metric = self._history, self._history.space.metric
        lost = [trial for trial in history.trials if trial.lost]
        raised = next((trial for trial in lost if trial.traceback), None)
        if metric not in history.metrics and history.metrics and not raised:
            return f"No step reported the metric {metric}. {suggest(metric, history.metrics)}"
        if lost:
            return f"No trial succeeded. {_cause(raised or lost[0])}"
        return "The budget ended before any trial had a score. Give a larger one."

    def _until_rehearsed(self, budget: Budget) -> Job | None:
        """Short work while a second export is due, since that will decide who can be finished."""
        halving, end = self.halving, self._history.space.steps
        if len(self._history.exports) != 1 or halving.leader():
            return None
        if not budget.to_rehearse(halving.contenders()):
            return None
        return next((job for job in halving.jobs() if job.until < end), None)

    def _within(self, budget: Budget, most_urgent: Job) -> Job | None:
        """Only work on what can still be finished, and start the finals while they fit."""
        end = self._history.space.steps
        contenders = self.halving.contenders()
        finalist = next((trial for trial in contenders if budget.slack(trial) > 0), None)
        job = next((job for job in self.halving.jobs() if budget.slack(self._of(job)) > 0), None)
        if job and not (
            finalist and budget.slack(finalist) < budget.training(self._of(job), job.until)
        ):
            return job
        if finalist:
            return Job(finalist.number, end)
        if self.halving.leader():
            return None
        # No trial can finish. Half the time goes to choosing some, and half to training them.
        if budget.left > budget.total / 2:
            return most_urgent
        for trial in contenders:
            if budget.training(trial, trial.step + 1) < budget.before_export(trial):
                return Job(trial.number, end)
        return None

    def _of(self, job: Job) -> Trial | None:
        return self._history.trials[job.trial] if job.trial < len(self._history.trials) else None


def _cause(trial: Trial) -> str:
    return f"Trial {trial.number}: {trial.error}\n{trial.traceback}".strip()
