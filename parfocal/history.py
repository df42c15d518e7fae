"""The state of a search, as a function of its records."""

import bisect
import math
from collections.abc import Iterable

from parfocal import records
from parfocal.plateau import Plateau
from parfocal.records import Drawn, Exported, Opened, Record, SearchState, Stepped
from parfocal.space import Settings, Space
from parfocal.trial import Trial, TrialState


class History:
    def __init__(self, past: Iterable[Record] = ()) -> None:
        self._clear()
        for record in past:
            self.apply(record)

    def _clear(self) -> None:
        self.runs: list[Opened] = []
        self.trials: list[Trial] = []
        self.drawn: list[Trial] = []
        """The trials that are no repeats."""
        self.exports: list[Exported] = []
        self.exported: Exported | None = None
        """What `best/` holds, unless that trial has since been trained again."""
        self.exported_files: dict[str, str] = {}
        self.metrics: dict[str, None] = {}
        """Every name that a step has reported, in order of appearance."""
        self.gpu_shares: dict[int, float] = {}
        """By trial, the share of a GPU's memory that it has needed."""
        self.slowest_step = 0.0
        self.busy_seconds = 0.0
        """Of all workers together."""
        self.on_target: Trial | None = None
        self._plateau = Plateau()
        self.state: SearchState = "running"
        self.reason = ""
        self.updated = 0.0
        self._earlier_seconds = [0.0]

    @property
    def space(self) -> Space:
        return self.runs[-1].space

    def config(self, trial: Trial) -> Settings:
        """Every setting that applies to it."""
        space = self.space
        defaults = {name: v for name, v in space.defaults.items() if name not in space.search}
        return defaults | space.fixed | trial.settings

    @property
    def on_plateau(self) -> bool:
        return self._plateau.is_reached(self.space)

    def seconds(self, now: float) -> float:
        """The time that the runs have taken until `now`, without the breaks between them."""
        run = max(bisect.bisect(self.runs, now, key=lambda run: run.time) - 1, 0)
        return self._earlier_seconds[run] + now - self.runs[run].time

    def first_standing(self, trial: Trial) -> tuple[float, float, int]:
        """Sorts the best first. Scores at different rungs are not comparable, so rungs lead."""
        if trial.value is None or trial.repeat_of is not None:
            return 1 if trial.repeat_of is None else 2, trial.lost, trial.number
        step = self.space.steps if trial.state == "finished" else trial.step
        return -bisect.bisect(self.space.rungs, step), self.space.loss(trial.value), trial.number

    def standing(self, trial: Trial) -> tuple[float, float, int]:
        """The same, below the finalists. They go by their means, and last if a repeat was lost."""
        lost = sum(repeat.lost for repeat in trial.repeats)
        if trial.mean is None or not (lost or len(trial.seed_scores) > 1):
            return self.first_standing(trial)
        return (
            lost - self.space.seeds - len(self.space.rungs),
            self.space.loss(trial.mean),
            trial.number,
        )

    def best(self) -> Trial | None:
        scored = (trial for trial in self.drawn if trial.value is not None)
        return min(scored, key=self.standing, default=None)

    def holds_export_of(self, trial: Trial) -> bool:
        """Return whether `best/` has the model that `trial.value` is the score of."""
        held = self.exported
        return held is not None and (held.trial, held.step) == (trial.number, trial.scored_step)

    def apply(self, record: Record) -> None:
        match record:
            case records.Opened():
                self._open(record)
            case records.Drawn():
                self._add(record)
            case records.Started(number, until):
                self.trials[number].state, self.trials[number].until = "running", until
            case records.Stepped(number):
                self._step(self.trials[number], record)
            case records.DeviceAssigned(number, device):
                self.trials[number].device = device
            case records.Retrained(number):
                self._apply_retraining(self.trials[number], record)
            case records.Ended(number, score):
                self._apply_return(self.trials[number], score)
            case records.Saved(number, step):
                trial = self.trials[number]
                if step != trial.checkpoint:  # Retraining to the same step is no progress.
                    trial.checkpoint, trial.crashes = step, 0
                if step in (0, trial.scored_step):
                    trial.scored_checkpoint = step
                elif trial.scored_checkpoint != trial.scored_step:
                    trial.scored_checkpoint = 0
            case records.Sized(number, share):
                self.gpu_shares[number] = max(self.gpu_shares.get(number, 0), share)
            case records.Halted(number, crashed):
                trial = self.trials[number]
                trial.state = "paused" if trial.state == "running" else trial.state
                trial.crashes += crashed
            case records.Failed(number, error, traceback):
                trial = self.trials[number]
                trial.state, trial.error, trial.traceback = "failed", error, traceback
            case records.Exported():
                self.exports.append(record)
                if not (record.rehearsal or record.error):
                    self.exported, self.exported_files = record, record.files
            case records.Closed(state, reason):
                self.state, self.reason = state, reason
                self._rest("paused" if state == "interrupted" else "cut")
        self.updated = max(self.updated, record.time)

    def _open(self, record: Opened) -> None:
        if self.runs and self.runs[-1].search == record.search:
            self._earlier_seconds.append(self.seconds(self.updated))
        else:
            self._clear()
        self.runs.append(record)
        self.state, self.reason = "running", ""
        self._rest("paused")
        for trial in self.trials:
            if trial.state == "cut" and trial.step < trial.until:  # It was stopped, not pruned.
                trial.state = "paused"

    def _rest(self, state: TrialState) -> None:
        open_states = "running", "paused", *["cut"] * self.space.pauses
        for trial in self.trials:
            if trial.state in open_states:
                trial.state = state

    def _add(self, record: Drawn) -> None:
        first = None if record.repeat_of is None else self.trials[record.repeat_of]
        seed = (self.space.seed + (len(first.repeats) + 1 if first else 0)) % 2**32
        trial = Trial(
            record.trial, record.settings, record.bracket, record.time, seed, record.repeat_of
        )
        self.trials.append(trial)
        (first.repeats if first else self.drawn).append(trial)

    def _step(self, trial: Trial, record: Stepped) -> None:
        if record.step != trial.step + 1:  # The first record of a step stands.
            return
        score = record.metrics.get(self.space.metric, trial.value)
        trial.steps.append(record)
        trial.scores.append(score)
        if self.space.metric in record.metrics:
            trial.scored_step, trial.retraining = record.step, None
        if self.space.tradeoff:
            trial.costs.append(self._cost(trial, self.space.tradeoff))
        trial.seconds += record.seconds
        self.busy_seconds += record.seconds + record.setup
        trial.setup = record.setup or trial.setup
        self.slowest_step = max(self.slowest_step, record.seconds + record.setup)
        self.metrics |= dict.fromkeys(record.metrics)
        if score is not None and not math.isfinite(score):
            self._mark_diverged(trial, score)
        elif self.space.on_target(score):
            trial.state, self.on_target = "finished", self.on_target or trial
        elif trial.step == self.space.steps:
            self._end(trial)
        elif trial.step == trial.until:
            trial.state = "paused" if self.space.pauses else "cut"
        self._plateau.observe(self.space, trial)

    def _apply_retraining(self, trial: Trial, record: records.Retrained) -> None:
        trial.retraining = record
        trial.scores[record.step - 1 :] = [record.score] * (trial.step - record.step + 1)
        if not math.isfinite(record.score):
            self._mark_diverged(trial, record.score)
        if self.exported and self.exported.trial == trial.number:
            self.exported = None

    def _apply_return(self, trial: Trial, score: float | None) -> None:
        if score is not None and trial.steps:
            # This also revives a trial whose last step has just failed it for lack of a score.
            trial.scores[-1], trial.state, trial.error = score, "finished", ""
            self.metrics[self.space.metric] = None
            if not math.isfinite(score):
                self._mark_diverged(trial, score)
            elif self.space.on_target(score):
                self.on_target = self.on_target or trial
        elif not trial.lost:
            self._end(trial)

    def _mark_diverged(self, trial: Trial, score: float) -> None:
        trial.state, trial.error = "diverged", f"{self.space.metric} became {score}"

    def _end(self, trial: Trial) -> None:
        if trial.value is None:
            trial.state, trial.error = "failed", f"no step reported {self.space.metric}"
        else:
            trial.state = "finished"

    def _cost(self, trial: Trial, name: str) -> float | None:
        value = trial.steps[-1].metrics.get(name, self.config(trial).get(name))
        if not (isinstance(value, int | float) and math.isfinite(value)):
            return trial.cost
        return self.space.priced(value)
