"""The hooks that are active during a task, in the worker and in its Python child processes."""

import inspect
import json
import marshal
import sys
from dataclasses import dataclass, field
from functools import cache, partial, wraps
from pathlib import Path
from types import ModuleType
from typing import Any

from parfocal.tracking import trial_runs
from parfocal.worker import overlay
from parfocal.worker.import_hooks import ImportHooks

CONTEXT_VARIABLE = "PARFOCAL_TRIAL"
BOOTSTRAP_DIRECTORY = Path(__file__).with_name("bootstrap")

_NATIVE_WRITERS = {
    "torch": "save",
    "safetensors.torch": "save_file",
    "safetensors.numpy": "save_file",
}


@dataclass(frozen=True, kw_only=True)
class TrialContext:
    """What a child process needs to activate the hooks. It travels as JSON in the environment."""

    sources_file: str
    overlay_paths: dict[str, str]
    """The fields of an `Overlay`."""
    run_owner: dict[str, Any] | None
    """The fields of a `RunOwner`."""
    module_aliases: dict[str, str]
    python_prefix: str = field(default_factory=lambda: sys.prefix)

    def to_json(self) -> str:
        return json.dumps(vars(self))


def activate_hooks(context: TrialContext) -> None:
    hooks = _create_import_hooks()
    hooks.sources, hooks.aliases = _read_sources(context.sources_file), context.module_aliases
    sys.meta_path.insert(0, hooks)
    hooks.run_due_callbacks()
    overlay.set_active_overlay(
        overlay.Overlay(**{name: Path(path) for name, path in context.overlay_paths.items()})
    )
    if context.run_owner:
        trial_runs.set_run_owner(trial_runs.RunOwner(**context.run_owner))


def deactivate_hooks() -> None:
    sys.meta_path.remove(_create_import_hooks())
    overlay.set_active_overlay(None)
    trial_runs.set_run_owner(None)


@cache
def _create_import_hooks() -> ImportHooks:
    hooks = ImportHooks()
    for module, name in _NATIVE_WRITERS.items():
        hooks.callbacks[module] = partial(_wrap_native_writer, name=name)
    hooks.callbacks["mlflow"] = trial_runs.redirect_runs
    return hooks


@cache
def _read_sources(file: str) -> dict[str, bytes]:
    return marshal.loads(Path(file).read_bytes())


def _wrap_native_writer(module: ModuleType, *, name: str) -> None:
    """Raise an audit event for a function's second argument, a path that native code opens."""
    write = getattr(module, name)
    parameter = list(inspect.signature(write).parameters)[1]

    @wraps(write)
    def write_with_audit_event(*args: Any, **kwargs: Any) -> Any:
        sys.audit(overlay.OVERWRITE_EVENT, args[1] if len(args) > 1 else kwargs.get(parameter))
        return write(*args, **kwargs)

    for owner in (module, sys.modules[write.__module__]):
        setattr(owner, name, write_with_audit_event)
