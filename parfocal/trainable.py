"""The contract that a trainable keeps, and how one is found by its name."""

import dataclasses
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, SupportsFloat

from parfocal.errors import InputError, describe, suggest
from parfocal.functions import as_trainable
from parfocal.imports import importing
from parfocal.user_modules import import_source

if TYPE_CHECKING:
    import torch

_METHODS = ("step", "state_dict", "load_state_dict")


class Trainable(Protocol):
    """No base class is needed. These methods are optional:

    `export(self, folder: Path)` writes the model and its pictures.
    `check(config)`, a static method, raises ValueError to refuse settings before any trial starts.
    `grace_steps(config)`, also static, gives the fewest steps after which a trial can be judged.
    `plot_trials(trials)`, also static, returns a Matplotlib figure of the finished trials.
    """

    Config: ClassVar[type]
    """A dataclass with every setting and its default."""

    def __init__(self, config: Any, *, seed: int, device: torch.device, steps: int) -> None: ...
    def step(self) -> Mapping[str, Any]: ...
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: dict[str, Any]) -> None: ...


def load_trainable(name: str, folder: Path) -> type[Trainable]:
    """The class or function that a space in `folder` calls `file.py:NAME` or `module:NAME`.

    Call it inside `use_script_environment`.
    """
    source, _, class_name = name.rpartition(":")
    if not source or not class_name.isidentifier():
        raise InputError(f'{name!r} is not like "model.py:Class" or "package.module:Class".')
    if source.endswith(".py") and not (folder / source).is_file():
        files = (path.name for path in folder.glob("*.py"))
        raise InputError(f"{source} is not in {folder}. {suggest(source, files)}")
    try:
        with importing():
            module = import_source(source, folder)
    except (Exception, SystemExit) as error:
        line = getattr(error, "lineno", None)
        where = f" at line {line}" if line else ""
        raise InputError(f"{source} fails to import{where}: {describe(error)}") from error
    if not hasattr(module, class_name):
        classes = (key for key, value in vars(module).items() if hasattr(value, "step"))
        raise InputError(f"{source} has no {class_name}. {suggest(class_name, classes)}")
    found = getattr(module, class_name)
    if not inspect.isfunction(found):
        return check_shape(found)
    if not inspect.isgeneratorfunction(inspect.unwrap(found)):
        raise InputError(f"{class_name} yields nothing. Yield a dict of metrics after each step.")
    try:
        inspect.signature(found).bind({})
    except TypeError:
        raise InputError(f"{class_name} must take one argument: the dict of settings.") from None
    return as_trainable(found)


def check_shape(trainable: Any) -> type[Trainable]:
    name = getattr(trainable, "__name__", trainable)
    if not dataclasses.is_dataclass(getattr(trainable, "Config", None)):
        raise InputError(f"{name} has no Config. Give it a dataclass of that name.")
    if missing := [method for method in _METHODS if not hasattr(trainable, method)]:
        raise InputError(f"{name} has no method {missing[0]}. It needs {', '.join(_METHODS)}.")
    return trainable


def take_step(trainable: Trainable) -> dict[str, float]:
    """The numbers that one step reports. Anything else, such as None, is left out."""
    reported = trainable.step()
    if not isinstance(reported, Mapping | None):
        raise TypeError(f"step returned a {type(reported).__name__}. Return a dict of metrics.")
    return _flatten_metrics(reported or {})


def extract_final_score(returned: Any, metric: str) -> float | None:
    """Return the score in a function's return value: a number, or a dict that has `metric`."""
    if isinstance(returned, bool):
        return None
    metrics = returned if isinstance(returned, Mapping) else {metric: returned}
    return _flatten_metrics(metrics).get(metric)


def _flatten_metrics(values: Mapping[Any, Any], prefix: str = "") -> dict[str, float]:
    """Return the numbers in nested dicts, under names such as `val/loss`."""
    metrics: dict[str, float] = {}
    for name, value in values.items():
        if isinstance(value, Mapping):
            metrics |= _flatten_metrics(value, f"{prefix}{name}/")
        elif isinstance(value, SupportsFloat) and all(n == 1 for n in getattr(value, "shape", ())):
            metrics[f"{prefix}{name}"] = float(value.item() if hasattr(value, "item") else value)
    return metrics
