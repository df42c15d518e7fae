"""Which trial to export, and when."""

from parfocal.history import History
from parfocal.policy.budget import Budget
from parfocal.policy.halving import Halving
from parfocal.trial import Trial


class Exports:
    def __init__(self, history: History, *, best_exists: bool) -> None:
        self._history, self._earlier = history, len(history.exports)
        self._vanished = None if best_exists else history.exported

    def of_winner(self) -> Trial | None:
        """The winner, unless `best/` holds it or this run has failed to export it."""
        winner, held = self._history.best(), self._history.exported
        if winner is None or self.error(winner):
            return None
        if held is not self._vanished and self._history.holds_export_of(winner):
            return None
        return winner

    def to_time(self, halving: Halving, budget: Budget) -> Trial | None:
        """Whose export a budget should time now. Two show how an export grows with training."""
        exports = self._history.exports
        if len(exports) > 1:
            return None
        if leader := halving.leader():
            timed = any(export.step == leader.scored_step for export in exports)
            # Exports take turns, and the winner's may still have to follow this one.
            return None if timed or budget.before_export(leader) < budget.left / 2 else leader
        return budget.to_rehearse(halving.contenders())

    def error(self, trial: Trial) -> str:
        """Why this run could not export the trial. The next run tries again."""
        tried = (
            export for export in self._history.exports[self._earlier :] if not export.rehearsal
        )
        return "".join(export.error for export in tried if export.trial == trial.number).strip()
