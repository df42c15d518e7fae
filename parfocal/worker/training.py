"""The training loop of one task. It writes checkpoints, and leaves the journal to the driver."""

import math
import sys
import tempfile
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from pathlib import Path

import torch

from parfocal import best_directory, checkpoints
from parfocal.errors import describe
from parfocal.functions import Exhausted, FunctionTrainable
from parfocal.inputs import localized
from parfocal.records import (
    DeviceAssigned,
    Ended,
    Exported,
    Failed,
    Halted,
    Record,
    Retrained,
    Saved,
    Sized,
    Stepped,
)
from parfocal.settings import Schema
from parfocal.space import Settings
from parfocal.stint import Stint
from parfocal.storage.bucket import PATIENCE
from parfocal.storage.disk import disk_faults
from parfocal.trainable import Trainable, extract_final_score, take_step
from parfocal.worker import faults, gpu, isolation

CHECKPOINT_SECONDS = 30
_REPORT_SECONDS = 0.1
"""Steps that are quicker than this share a report."""


class Session:
    def __init__(
        self, task: Stint, *, is_first_task: bool, retire_worker: Callable[[], None]
    ) -> None:
        self._task, self._space, self._out = task, task.space, task.site.out
        self._is_first_task, self._retire_worker = is_first_task, retire_worker
        self._report: list[Record] = []
        self._reported = time.monotonic()
        self.has_failed = False
        self.is_sync_due = False
        """Whether the trial's files must be stored before the current report is sent."""

    def take_report(self) -> list[Record]:
        report, self._report, self._reported = self._report, [], time.monotonic()
        return report

    def iter_reports(self, kind: type[Trainable], schema: Schema) -> Generator[list[Record]]:
        """Yield all reports but the last, which `take_report` returns after the clean-up."""
        task, space = self._task, self._space
        config = task.site.secrets.restore_config(space.fixed | task.settings)
        with isolation.preserve_random_state():
            config = localized(config, task.site.inputs, PATIENCE)
        torch.set_num_threads(math.ceil(space.cpus))
        device, working_directory = gpu.acquire_device(task.gpus), Path.cwd()
        yield []  # From here on, silence counts against the step timeout.
        if not task.export and (description := gpu.describe_device(device)) != task.device:
            self._report.append(DeviceAssigned(task.trial, description))
        try:
            yield from self._run(kind, schema, config, device)
        except Exhausted as end:
            self._report.append(Ended(task.trial, extract_final_score(end.value, space.metric)))
        except (Exception, SystemExit) as error:
            self.has_failed = True
            self._report += self._classify_exception(error, working_directory)

    def _run(
        self, kind: type[Trainable], schema: Schema, config: Settings, device: torch.device
    ) -> Iterator[list[Record]]:
        task, began = self._task, time.monotonic()
        trainable = kind(
            schema.config(config), seed=task.seed, device=device, steps=task.space.steps
        )
        try:
            is_finite = yield from self._restore(trainable)
            if not is_finite:
                self._report.append(Halted(task.trial))
            elif task.export:
                self._export(trainable, began)
            else:
                yield from self._train(trainable, began)
        finally:
            if isinstance(trainable, FunctionTrainable):
                trainable.close()

    def _restore(self, trainable: Trainable) -> Generator[list[Record], None, bool]:
        """Bring it to the end of its recorded steps, training again what no checkpoint holds.

        Returns False if the score of that training is not finite.
        """
        task, first_step, cause = self._task, 1, "it had no checkpoint of that step"
        if task.checkpoint:
            try:
                name = checkpoints.name(task.trial, task.checkpoint)
                with isolation.preserve_random_state(), self._out.reading(name) as file:
                    state = checkpoints.load(file)
            except FileNotFoundError:
                cause = "its checkpoint was missing"
            except ValueError as error:
                cause = f"its checkpoint was unusable ({error})"
            else:
                trainable.load_state_dict(state["trainable"])
                isolation.restore_generators(state)
                first_step = task.checkpoint + 1
        if first_step <= task.recorded:
            print(f"Training steps {first_step} to {task.recorded} again: {cause}", file=sys.stderr)
        for step in range(first_step, task.recorded + 1):
            score = take_step(trainable).get(self._space.metric, math.nan)
            if step == task.scored_step and not task.rehearsal:
                self._report.append(Retrained(task.trial, step, score, cause))
                if not math.isfinite(score):
                    return False
                self._save_checkpoint(trainable, step)
                yield self.take_report()
            elif self._report_is_due():
                yield self.take_report()
        return True

    def _train(self, trainable: Trainable, began: float) -> Iterator[list[Record]]:
        task, space = self._task, self._space
        saved = time.monotonic()
        setup, scored_step = saved - began, task.scored_step
        for step in range(task.recorded + 1, space.steps + 1):
            before = time.monotonic()
            metrics = take_step(trainable)
            seconds = time.monotonic() - before
            self._report.append(Stepped(task.trial, step, metrics, seconds, setup))
            score = metrics.get(space.metric)
            if score is not None and not math.isfinite(score):
                return
            at_rung = step in task.rungs or space.on_target(score)
            late = time.time() + seconds > task.deadline
            # Where only some steps are scored, this one may be the last, and the one to export.
            is_rare_score = task.site.exports and score is not None and scored_step < step - 1
            scored_step = scored_step if score is None else step
            is_overdue = time.monotonic() > saved + CHECKPOINT_SECONDS
            self.is_sync_due = at_rung or late or is_rare_score or is_overdue
            if self.is_sync_due:
                self._save_checkpoint(trainable, step)
                saved = time.monotonic()
            if task.gpus and (self.is_sync_due or setup):
                self._report.append(Sized(task.trial, gpu.peak_share()))
            if step == space.steps and isinstance(trainable, FunctionTrainable):
                trainable.finish()
            if step == space.steps or space.on_target(score):
                return
            if late and not at_rung:
                self._report.append(Halted(task.trial))
                return
            if self.is_sync_due or self._report_is_due():
                yield self.take_report()
            setup = 0

    def _save_checkpoint(self, trainable: Trainable, step: int) -> None:
        if self._space.pauses:
            state = {"trainable": trainable.state_dict(), **isolation.generator_states()}
            name = checkpoints.name(self._task.trial, step)
            with (
                isolation.preserve_random_state(),
                self._out.writing(name) as file,
                disk_faults(self._out),
            ):
                checkpoints.save(state, file)
            self._report.append(Saved(self._task.trial, step))

    def _export(self, trainable: Trainable, began: float) -> None:
        task, files = self._task, {}
        export = trainable.export  # type: ignore[attr-defined]
        if task.rehearsal:
            with tempfile.TemporaryDirectory() as directory:
                export(Path(directory))
        else:
            files = best_directory.replace_export(self._out, export, task.exported_files)
        seconds = time.monotonic() - began
        self._report.append(
            Exported(task.trial, task.recorded, seconds, task.rehearsal, files=files)
        )

    def _report_is_due(self) -> bool:
        return time.monotonic() > self._reported + _REPORT_SECONDS

    def _classify_exception(self, error: BaseException, working_directory: Path) -> list[Record]:
        """Return what `error` means for the trial. Raises NodeError if the machine is at fault."""
        task, redact_text = self._task, self._task.site.secrets.redact_text
        if node_error := faults.find_node_error(error, task.trial, working_directory):
            raise node_error from None
        trace, summary = redact_text(faults.format_traceback(error)), redact_text(describe(error))
        with suppress(OSError):
            print(trace, file=sys.stderr)
        if faults.is_resource_error(error) or not gpu.release_device():
            self._retire_worker()
            is_packed = self._space.gpus == "auto" and 0 < task.gpus < 1
            if is_packed and faults.is_gpu_memory_error(error) and not task.rehearsal:
                return [Sized(task.trial, 2 * task.gpus), Halted(task.trial)]
            if not (self._is_first_task or task.rehearsal):
                return [Halted(task.trial, worker_error=summary)]
        if task.export:
            return [Exported(task.trial, task.recorded, 0, task.rehearsal, trace)]
        return [Failed(task.trial, summary, trace)]
