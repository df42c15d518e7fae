"""One trial again, in this process and with nothing recorded."""

import math
import multiprocessing
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from parfocal.environment import override_environment
from parfocal.errors import InputError, blame
from parfocal.functions import Exhausted, FunctionTrainable
from parfocal.history import History
from parfocal.input_monitor import find_implicit_inputs, read_implicit_inputs
from parfocal.inputs import Input, localized
from parfocal.plan import addresses, pinned_settings
from parfocal.settings import Schema
from parfocal.source_snapshot import Code
from parfocal.storage import Folder
from parfocal.trainable import load_trainable, take_step
from parfocal.trial import Trial
from parfocal.user_modules import use_script_environment
from parfocal.worker import isolation


@contextmanager
def prepare_rerun(
    history: History, trial: Trial, changes: Mapping[str, Any], out: Folder
) -> Iterator[Rerun]:
    space = history.space
    with (
        override_environment({} if space.gpus else {"CUDA_VISIBLE_DEVICES": ""}),
        use_script_environment(space.trainable, Path(space.folder).resolve()),
    ):
        yield Rerun(history, trial, changes, out)


class Rerun:
    def __init__(
        self, history: History, trial: Trial, changes: Mapping[str, Any], out: Folder
    ) -> None:
        self._space, self._trial = (space := history.space), trial
        with blame("The search's trainable"):
            self._kind = load_trainable(space.trainable, Path(space.folder).resolve())
            schema = Schema(self._kind)
        stored = space.fixed | trial.settings
        settings = stored | pinned_settings(changes, schema)
        for name, value in settings.items():
            if name in history.runs[-1].redacted and name not in changes:
                raise InputError(
                    f"{name} has credentials, which were not kept. Add --set {name}=VALUE."
                )
            schema.check(name, value, Path.cwd())
        inputs = {address: Input.at(address) for address in addresses(settings.items(), schema)}
        self._config = schema.config(localized(settings, inputs))
        inputs |= read_implicit_inputs(find_implicit_inputs(settings.items(), stored, schema), out)
        digests = Code.of(self._kind).digests | {a: i.digest for a, i in inputs.items()}
        recorded = history.runs[-1].digests
        self.changed = [name for name, now in digests.items() if recorded.get(name, now) != now]
        """The code or data that is no longer as the search had it."""

    def steps(self, count: int, export: Path | None) -> Iterator[dict[str, float]]:
        """Each step's metrics. What the trainable raises is left for a debugger to catch."""
        space, seed = self._space, self._trial.seed
        device = torch.device("cuda" if space.gpus and torch.cuda.is_available() else "cpu")
        multiprocessing.set_forkserver_preload([self._kind.__module__])
        with isolation.isolate_process_state(seed, lambda: None), isolation.hide_main_module():
            torch.set_num_threads(math.ceil(space.cpus))
            trainable = self._kind(self._config, seed=seed, device=device, steps=space.steps)
            try:
                yield from (take_step(trainable) for _ in range(count))
                if isinstance(trainable, FunctionTrainable) and self._has_ended_at(count):
                    trainable.finish()
            except Exhausted:
                return
            if export:
                export.mkdir(parents=True, exist_ok=True)
                trainable.export(export)  # type: ignore[attr-defined]

    @property
    def exports(self) -> bool:
        return hasattr(self._kind, "export")

    def _has_ended_at(self, step: int) -> bool:
        is_last_recorded = self._trial.state == "finished" and step == self._trial.step
        return is_last_recorded or step == self._space.steps
