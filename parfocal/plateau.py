"""Whether a search has stopped getting better."""

from parfocal.space import Space
from parfocal.trial import Trial


class Plateau:
    """Counts the trials that have been judged since any rung had a new best."""

    def __init__(self) -> None:
        self._bests: dict[int, float] = {}
        self._stale = 0

    def is_reached(self, space: Space) -> bool:
        return space.plateau is not None and self._stale >= space.plateau

    def observe(self, space: Space, trial: Trial) -> None:
        """Take note of a trial's latest step."""
        if trial.step not in space.rungs or trial.repeat_of is not None or self.is_reached(space):
            return
        self._stale += trial.step == space.grace
        if trial.value is not None:
            loss, best = space.loss(trial.value), self._bests.get(trial.step)
            # Small gains leave the mark where it is, so that they add up.
            if best is None or loss < best - space.margin(best):
                self._bests[trial.step], self._stale = loss, 0
