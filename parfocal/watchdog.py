"""Which stints have gone on for too long."""

from parfocal.history import History
from parfocal.policy.policy import Policy
from parfocal.stint import Stint

_OVERDUE = 0.03
"""The share of the budget by which a step may overrun before its worker is ended."""
_HOUR = 3600
_MAX_CHECK_INTERVAL_SECONDS = 2
"""After a longer interval the driver itself has been suspended or blocked."""


class Watchdog:
    def __init__(self, history: History, policy: Policy) -> None:
        self._history, self._policy = history, policy
        self.heard: dict[Stint, float | None] = {}
        """When each live stint last reported. None while it waits for a worker."""
        self._last_check: float | None = None

    def timeout(self, stint: Stint) -> float:
        """Seconds of silence after which a stint counts as hung. An export may train again."""
        slowest = self._history.slowest_step
        step = self._history.space.step_timeout or (
            max(_HOUR, 20 * slowest) if slowest else 24 * _HOUR
        )
        return step * (2 * stint.recorded + 1 if stint.export else 1)

    def hung(self, stint: Stint, now: float) -> bool:
        self._discount_suspension(now)
        heard = self.heard[stint]
        return heard is not None and now - heard > self.timeout(stint)

    def time_is_up(self, now: float) -> bool:
        """Whether steps must be broken off, for the target or to leave time for the export."""
        if self._history.on_target:
            return True
        budget = self._policy.budget(now)
        if not budget or budget.left > budget.total / 2:
            return False
        return budget.before_export(self._policy.halving.leader()) < -_OVERDUE * budget.total

    def _discount_suspension(self, now: float) -> None:
        """Do not count as a trial's silence the time in which no report could be received."""
        interval = 0 if self._last_check is None else now - self._last_check
        if interval > _MAX_CHECK_INTERVAL_SECONDS:
            for stint, heard in self.heard.items():
                self.heard[stint] = heard and min(heard + interval, now)
        self._last_check = now

    def due(self, now: float) -> list[Stint]:
        self._discount_suspension(now)
        late = self.time_is_up(now)
        return [
            stint for stint in self.heard if self.hung(stint, now) or (late and not stint.export)
        ]
