"""Progress on standard error: one live line on a terminal, and plain lines anywhere else."""

import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from parfocal.driver import Driver
from parfocal.report.text import brief, console, duration

_LIVE_SECONDS, _PLAIN_SECONDS = 0.25, 3.0


@contextmanager
def progress(driver: Driver) -> Iterator[Callable[[], None]]:
    """Yields a function to call as often as one likes."""
    terminal = console(stderr=True)
    columns = SpinnerColumn(), BarColumn(12), TextColumn("{task.description}", markup=False)
    live = Progress(*columns, console=terminal, transient=True, disable=not terminal.is_interactive)
    starting = f"Starting {driver.history.space.name}"
    task = live.add_task(starting, total=None)
    gauge, due, shown = _Gauge(driver), 0.0, ""

    def tick() -> None:
        nonlocal due, shown
        if time.monotonic() < due:
            return
        began = time.monotonic()
        line, share = gauge.read()
        if terminal.is_interactive:
            live.update(task, description=line, total=1, completed=share)
        elif (news := line.rpartition(" | ")[0]) != shown:
            terminal.print(line)
            shown = news
        slow = max(_PLAIN_SECONDS, gauge.seconds / 20)  # A day's log stays short.
        pause = _LIVE_SECONDS if terminal.is_interactive else slow
        due = began + max(pause, 50 * (time.monotonic() - began))  # A reading visits every trial.

    if not terminal.is_interactive:
        terminal.print(starting)
        yield tick
        return
    with live:
        yield tick


class _Gauge:
    def __init__(self, driver: Driver) -> None:
        self._driver, self._began = driver, time.time()
        self._first: tuple[float, int] | None = None
        """When this run's first step came, and how many there were then."""
        self._earlier = sum(trial.step for trial in driver.history.trials)

    @property
    def seconds(self) -> float:
        return time.time() - self._began

    def read(self) -> tuple[str, float]:
        """A line of text, and the share of the work that is done."""
        history, space = self._driver.history, self._driver.history.space
        states = Counter(trial.state for trial in history.trials)
        tally = ", ".join(f"{number} {state}" for state, number in states.most_common())
        steps = sum(trial.step for trial in history.trials)
        parts = [
            f"{len(history.drawn)}{f'/{space.trials}' if space.trials else ''} trials: {tally}"
        ]
        if best := history.best():
            where = f"trial {best.number}, step {best.step}"
            parts.append(f"best {space.metric} {brief(best.mean)} ({where})")
        elif history.metrics and space.metric not in history.metrics:
            parts.append(f"no {space.metric} yet, only {', '.join(history.metrics)}")
        if self._driver.waiting_for_workers:
            parts.append("waiting for workers")
        left = self._left(steps)
        parts.append("time left unknown" if left is None else f"about {duration(left)} left")
        return " | ".join(parts), 0 if left is None else self.seconds / (self.seconds + left)

    def _left(self, steps: int) -> float | None:
        policy, space, now = self._driver.policy, self._driver.history.space, time.time()
        estimates = [budget.left] if (budget := policy.budget(now)) else []
        if self._first is None and steps > self._earlier:
            self._first = now, steps
        if space.trials and self._first and steps > self._first[1]:
            each = statistics.harmonic_mean(
                [*map(policy.halving.mean_steps, range(space.brackets))]
            )
            owed = sum(
                t.until - t.step for t in self._driver.history.trials if t.state == "running"
            )
            pace = (now - self._first[0]) / (steps - self._first[1])
            estimates.append(pace * max(space.trials * each - steps, owed))
        return max(min(estimates), 0) if estimates else None
