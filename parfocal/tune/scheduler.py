"""The driver in the two roles that Tune has for it.

Tune's own pause would keep the state of the search in pickles. Here a trial that pauses gives up
its worker, and its promotion is a new stint, so the journal stays the only state. A Tune trial is
a worker: it is asked for on behalf of one stint, and runs any of its size for as long as there are
some.
"""

import pickle
import re
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray.tune.experiment import Trial
from ray.tune.schedulers import TrialScheduler
from ray.tune.search import Searcher
from rich.text import Text

from parfocal.driver import Driver
from parfocal.stint import Stint
from parfocal.tune.capacity import Capacity

_WATCH_SECONDS = 0.2
_CLEANUP_TIMEOUT_SECONDS = 30
_NODE_DEATH = re.compile(r"(?i)node (has )?died|node was terminated|preempted|NodeDiedError")


class Over(Exception):
    """Ends Tune's loop."""


class StintSearcher(Searcher):
    """Draws no further ahead than there are workers, so each decision knows all that it can."""

    def __init__(self, driver: Driver, capacity: Capacity) -> None:
        super().__init__()
        self._driver, self._capacity = driver, capacity
        self._counts: Counter[float] = Counter()
        self.sizes: dict[str, float] = {}
        """The GPU share of every worker that has been asked for, by Tune's ids."""
        self.running: dict[str, Stint] = {}
        self.waiting: dict[str, Stint] = {}
        """Oldest first, by the worker that was asked for. On a busy cluster it may never come."""
        self.ready: list[Stint] = []
        """Taken from the driver for a worker of another size."""

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        if self._driver.over and not self.sizes:
            raise Over
        if not self.ready and (self._driver.over or not self._has_room()):
            return None
        if not (stint := self.ready.pop() if self.ready else self._driver.next_stint()):
            return None
        self.waiting[trial_id], self.sizes[trial_id] = stint, stint.gpus
        self._counts[stint.gpus] += 1
        return {"cpus": stint.space.cpus, "gpus": stint.gpus}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if trial_id in self.sizes:
            self._counts[self.sizes.pop(trial_id)] -= 1

    def save(self, checkpoint_path: str) -> None:
        """There is nothing that the journal does not have."""

    def _has_room(self) -> bool:
        return self._capacity.has_room(self._counts, working=len(self.running))


class PromotionScheduler(TrialScheduler):
    """Asynchronous successive halving with pause and promotion."""

    def __init__(
        self,
        driver: Driver,
        searcher: StintSearcher,
        sources: dict[str, bytes],
        tick: Callable[[], None],
    ) -> None:
        super().__init__()
        self._sources = sources
        self._cleanups: list[Any] = []
        self._driver, self._searcher, self._tick = driver, searcher, tick
        self._running, self._waiting = searcher.running, searcher.waiting
        self._trials: dict[str, Trial] = {}
        self._watched = 0.0

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._trials[trial.trial_id] = trial

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        stint = self._running.get(trial.trial_id)
        if stint and result.get("declined"):
            self._driver.requeue_task(stint)
            self._searcher.ready.append(self._running.pop(trial.trial_id))
            self._kill(trial.trial_id)  # Tune would keep a stopped worker for reuse.
            return self.CONTINUE  # The next step fails, which ends the Tune trial.
        if stint and self._driver.report(stint, result["report"]):
            return self.CONTINUE
        is_new = self._running.pop(trial.trial_id, None) is None
        worker: Any = trial.temporary_state.ray_actor
        if not (stint := self._next_for(trial.trial_id, is_new=is_new)):
            self._cleanups = ray.wait(self._cleanups, timeout=0)[1] if self._cleanups else []
            self._cleanups.append(worker.cleanup.remote())
            return self.STOP
        self._running[trial.trial_id] = stint
        worker.assign.remote(pickle.dumps(stint), self._sources if is_new else None)
        if not is_new:
            self._driver.report(stint, [])  # It has the code and the data, so the stint has begun.
        return self.CONTINUE

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        # `trial.get_error` looks for a copy that Tune makes later. All trials append to this file.
        file = Path(trial.error_file)
        _heading, _, cause = file.read_text().partition("\n")
        file.unlink()
        id = trial.trial_id
        if stint := self._running.pop(id, None) or self._waiting.pop(id, None):
            cause = self._driver.site.secrets.redact_text(Text.from_ansi(cause).plain)
            self._driver.lost(stint, cause, node_died=bool(_NODE_DEATH.search(cause)))

    def on_trial_complete(self, tune_controller: Any, trial: Trial, result: Any) -> None:
        """Its last report has said so."""

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Tune calls this in each turn of its loop, and starts every worker without being told."""
        self._tick()
        if self._driver.over:
            for id in self._searcher.sizes:
                self._kill(id)
            raise Over
        if time.monotonic() > self._watched + _WATCH_SECONDS:
            overdue, self._watched = set(self._driver.overdue()), time.monotonic()
            for id, stint in (self._running | self._waiting).items():
                if stint in overdue and id in self._running:
                    self._kill(id)
                elif stint in overdue:
                    self._driver.lost(self._waiting.pop(id), "It never got a worker.")

    def wait_for_cleanups(self) -> None:
        """Let the last trials run their `finally` blocks, and store their files."""
        if self._cleanups and not self._driver.interrupted:
            count = len(self._cleanups)
            ray.wait(self._cleanups, num_returns=count, timeout=_CLEANUP_TIMEOUT_SECONDS)

    def debug_string(self) -> str:
        return "Successive halving with promotion"

    def _next_for(self, id: str, *, is_new: bool) -> Stint | None:
        """What a free worker goes on with. A new Tune trial would cost the driver more."""
        size = self._searcher.sizes[id]
        if self._driver.over:
            return None
        if eligible := [i for i, s in self._waiting.items() if is_new or not s.needs_new_worker]:
            first = id if id in eligible else eligible[0]
            # A stint of another size may need the room that this worker has.
            return self._waiting.pop(first) if self._waiting[first].gpus == size else None
        stint = self._driver.next_stint()
        if stint and stint.gpus != size:
            self._searcher.ready.append(stint)
            return None
        return stint

    def _kill(self, id: str) -> None:
        """A step cannot be broken off in any other way."""
        if actor := self._trials[id].temporary_state.ray_actor:
            ray.kill(actor)
