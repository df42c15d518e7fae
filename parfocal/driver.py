"""The driver: it turns the policy's decisions into stints, and their reports into records."""

import itertools
import time
from collections.abc import Callable
from dataclasses import replace

from parfocal import best_directory, checkpoints
from parfocal.history import History
from parfocal.input_monitor import InputMonitor
from parfocal.journal import Writer
from parfocal.policy.exports import Exports
from parfocal.policy.packing import gpu_share
from parfocal.policy.policy import Policy
from parfocal.records import Closed, Exported, Failed, Halted, Opened, Record, Saved, Started
from parfocal.stint import Site, Stint
from parfocal.trial import Trial
from parfocal.watchdog import Watchdog

MOST_CRASHES = 3
_MAX_START_FAILURES = 5


class Driver:
    """Knows nothing of Ray. Whatever runs the stints calls `next_stint`, `report` and `lost`."""

    def __init__(
        self,
        history: History,
        journal: Writer,
        site: Site,
        clock: Callable[[], float] = time.time,
        policy: Policy | None = None,
        input_monitor: InputMonitor | None = None,
    ) -> None:
        self.history, self.policy, self.site = history, policy or Policy(history), site
        self.interrupted = False
        self.has_gpus = False
        self._journal, self._clock = journal, clock
        self._input_monitor = input_monitor or InputMonitor({})
        self._trials_needing_new_worker: set[int] = set()
        self._start_failure_count = 0
        best_exists = site.exports and best_directory.has_files(site.out, history.exported_files)
        self._exports = Exports(history, best_exists=best_exists)
        self._watchdog = Watchdog(history, self.policy)
        self._live = self._watchdog.heard
        self._exporting = False
        self._space_for_workers = replace(history.space, search={}, defaults={}, hints=[])
        self._hopeless = self.policy.hopeless()

    @property
    def over(self) -> bool:
        if self.interrupted or self._hopeless or self._journal.fault:
            return True
        return not (self._live or self.policy.next(self._clock()) or self._due_export())

    @property
    def waiting_for_workers(self) -> bool:
        return bool(self._live) and not any(self._live.values())

    def gpus(self, trial: int | None = None) -> float:
        """What a trial asks for. By default, the next new one."""
        if (gpus := self.history.space.gpus) != "auto":
            return gpus
        return gpu_share(self.history, -1 if trial is None else trial) if self.has_gpus else 0

    def backlog(self, most: int) -> int:
        """How many more workers could be given a stint now, up to `most`."""
        if not self.policy.next(self._clock()):
            return 0
        halving, new = self.policy.halving, len(self.history.trials)
        jobs = itertools.islice(halving.jobs(), most)
        return int(min(sum(halving.undrawn() if job.trial == new else 1 for job in jobs), most))

    def next_stint(self) -> Stint | None:
        """Work for a free worker, if there is any now."""
        now = self._clock()
        if stint := self._due_export():
            self._exporting = True
        elif job := self.policy.next(now):
            drawn = [self.policy.draw(job)] if job.trial == len(self.history.trials) else []
            self.record(*drawn, Started(job.trial, job.until))
            trial = self.history.trials[job.trial]
            stint = self._stint(trial)
            if budget := self.policy.budget(now):
                stint = replace(stint, deadline=now + budget.before_export(trial))
        if stint:
            self._live[stint] = None
            self._trials_needing_new_worker.discard(stint.trial)
        return stint

    def report(self, stint: Stint, records: list[Record]) -> bool:
        """Take a worker's report. True if its stint goes on."""
        trial = self.history.trials[stint.trial]
        self._live[stint] = self._clock()
        if not records:
            self._start_failure_count = 0
        elif fault := self._describe_input_change():
            records = [Halted(trial.number, fault=fault)]  # They may come from the new data.
        self.record(*records)
        halt = next((r for r in records if isinstance(r, Halted | Exported)), None)
        if not halt and (stint.export or trial.state == "running"):
            return True
        self._hopeless = self._hopeless or getattr(halt, "fault", None) or self.policy.hopeless()
        if not (halt or self._due_export()) and (job := self.policy.at_once(trial, self._clock())):
            self.record(Started(job.trial, job.until))
            return True
        del self._live[stint]
        self._exporting &= not stint.export
        if not halt:
            done = trial.lost or trial.repeat_of is not None
            spent = {stint.trial} if done else self.policy.halving.outranked(trial)
            self.record(*(Saved(n, 0) for n in spent if self.history.trials[n].checkpoint))
        return False

    def overdue(self) -> list[Stint]:
        """The stints whose workers must be ended, and then be reported as `lost`."""
        return self._watchdog.due(self._clock())

    def requeue_task(self, task: Stint) -> None:
        """Note that a worker has declined `task`, which waits for another."""
        self._live[task] = None

    def abort_search(self, reason: str) -> None:
        """Stop because of a fault that is no trial's. The same command resumes the search."""
        self._hopeless = self._hopeless or reason

    def lost(self, stint: Stint, cause: str, *, node_died: bool = False) -> None:
        """A stint's worker has died. Unlike an exception, that may not happen again."""
        trial, now = self.history.trials[stint.trial], self._clock()
        if node_died or self._hopeless:
            self.report(stint, [Halted(trial.number)])
            return
        if self._watchdog.hung(stint, now):
            limit = self._watchdog.timeout(stint)
            error = f"it hung for {limit:g} s. If it is only slow, raise [resources] step_timeout."
        elif not stint.export and self._watchdog.time_is_up(now):
            self.report(stint, [Halted(trial.number)])
            return
        elif self._live[stint] is None:
            self._handle_start_failure(stint, cause)
            return
        elif trial.crashes + 1 < MOST_CRASHES and not stint.rehearsal:
            self.report(stint, [Halted(trial.number, crashed=True)])
            return
        else:
            error = f"its process died {MOST_CRASHES} times. See {self.site.out}/{stint.log}."
        if stint.export:
            self.report(stint, [Exported(trial.number, trial.step, 0, stint.rehearsal, error)])
        else:
            self.report(stint, [Failed(trial.number, error, cause)])

    def record(self, *records: Record) -> None:
        if not records:
            return
        self._journal.write(*records)
        touched = set()
        for record in records:
            if isinstance(record, Saved):
                self._replace_checkpoints(record)
            else:
                self.history.apply(record)
            if isinstance(record, Halted) and (record.crashed or record.worker_error):
                self._trials_needing_new_worker.add(record.trial)
            if not isinstance(record, Opened | Closed):
                touched.add(record.trial)
        for number in touched:
            self.policy.halving.observe(self.history.trials[number])

    def closing(self) -> Closed:
        """The record that ends this run."""
        best = self.history.best()
        if self.interrupted:
            return Closed("interrupted")
        if self._input_monitor.has_skipped_check and not self._hopeless:
            self._hopeless = self._describe_input_change(force=True)
        if self._hopeless or best is None:
            return Closed("failed", self._hopeless or self.policy.why_no_winner())
        if error := self._exports.error(best):
            held = self.history.exported
            kept = f" best/ still holds trial {held.trial}." if held else ""
            reason = f"Trial {best.number} won, and its export failed.{kept}\n{error}"
            return Closed("failed", reason)
        if best.state != "finished":
            return Closed("finished", "No trial could be trained to the end within the budget.")
        if reached := self.history.on_target:
            return Closed(
                "finished", f"Trial {reached.number} reached the target at step {reached.step}."
            )
        if self.history.on_plateau:
            stale = self.history.space.plateau
            return Closed("finished", f"It stopped after {stale} trials that brought no gain.")
        return Closed("finished")

    def _due_export(self) -> Stint | None:
        if not self.site.exports or self._exporting:
            return None
        now = self._clock()
        early = bool(self._live or self.policy.next(now))
        if not early:
            trial = self._exports.of_winner()
        else:
            budget = self.policy.budget(now)
            trial = self._exports.to_time(self.policy.halving, budget) if budget else None
        if trial is None:
            return None
        rehearsal = early and trial.state != "finished"
        task = replace(self._stint(trial), export=True, rehearsal=rehearsal)
        if rehearsal:
            return task
        return replace(
            task,
            checkpoint=max((s for s in trial.checkpoints if s <= trial.scored_step), default=0),
            recorded=trial.scored_step,
            exported_files=self.history.exported_files,
        )

    def _replace_checkpoints(self, record: Saved) -> None:
        trial = self.history.trials[record.trial]
        earlier_steps = trial.checkpoints
        self.history.apply(record)
        for step in earlier_steps - trial.checkpoints:
            self._journal.discard(checkpoints.name(trial.number, step))

    def _handle_start_failure(self, task: Stint, cause: str) -> None:
        self._start_failure_count += 1
        fault = ""
        if self._start_failure_count >= _MAX_START_FAILURES:
            log = f"{self.site.out}/{task.log}"
            fault = f"{_MAX_START_FAILURES} workers died before their trials began. See {log}.\n"
        self.report(task, [Halted(task.trial, fault=fault and fault + cause)])

    def _describe_input_change(self, *, force: bool = False) -> str | None:
        label = self._input_monitor.find_changed_input(force=force)
        return label and (
            f"The search stopped because {label} changed while it ran. Restore that data and run "
            "the same command or, if old and new scores are comparable, add --accept-changes."
        )

    def _stint(self, trial: Trial) -> Stint:
        return Stint(
            site=self.site,
            space=self._space_for_workers,
            trial=trial.number,
            settings=trial.settings,
            seed=trial.seed,
            checkpoint=trial.checkpoint,
            recorded=trial.step,
            scored_step=trial.scored_step,
            device=trial.device,
            needs_new_worker=trial.number in self._trials_needing_new_worker,
            rungs=self.history.space.rungs[trial.bracket :],
            gpus=self.gpus(trial.number),
        )
