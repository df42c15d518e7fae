"""A space's file and the options of a run, checked against the trainable and made into a plan."""

import hashlib
import json
import math
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from parfocal import conditions, durations, job_folder, space_file
from parfocal.dimensions import Dimension
from parfocal.errors import InputError, blame, describe
from parfocal.input_monitor import find_implicit_inputs, is_output_name
from parfocal.inputs import Input, localized
from parfocal.redaction import MASK
from parfocal.secret_store import SecretStore
from parfocal.settings import Schema
from parfocal.source_snapshot import Code
from parfocal.space import Settings, Space
from parfocal.trainable import Trainable, load_trainable
from parfocal.user_modules import use_script_environment

_PARENT_PATH = re.compile(rb"""["']\.\.(?:/|["']\)?\s*[,/]\s*["'])(\w[\w.-]*)""")
"""Matches `"../data"`, `Path("..") / "data"` and `join("..", "data")`."""


@dataclass(frozen=True, kw_only=True)
class Options:
    set: Mapping[str, Any] = field(default_factory=dict)
    trials: int | None = None
    steps: int | None = None
    grace: int | None = None
    seed: int | None = None
    budget: str | float | None = None
    like: Sequence[str | PathLike[str]] = ()

    def __post_init__(self) -> None:
        limits = {"trials": space_file.MAX_TRIALS, "steps": space_file.MAX_STEPS}
        for name, most in (limits | {"grace": limits["steps"], "seed": 2**32 - 1}).items():
            value, least = getattr(self, name), int(name != "seed")
            if value is not None and not (isinstance(value, int) and least <= value <= most):
                raise InputError(f"--{name} cannot be {value!r}. Give {least} to {most:,}.")


@dataclass(frozen=True, kw_only=True)
class Plan:
    space: Space
    text: str
    budget: float | None
    default_out: Path
    exports: bool
    plot: Callable[[list[Settings]], Any] | None
    code: Code
    inputs: dict[str, Input]
    """By the value of the setting that names them."""
    output_addresses: set[str]
    """The inputs that trials are expected to write to."""
    implicit_inputs: dict[str, Path]
    parent_names: frozenset[str]
    """The names that the code or the space refers to as `../NAME`."""
    secrets: SecretStore


def make_plan(name: str | PathLike[str], options: Options) -> Plan:
    """Raises InputError with one line that names the file, the key and the fix."""
    path = space_file.find(name)
    with blame("--budget"):
        budget = None if options.budget is None else durations.seconds(options.budget)
    with blame(f"{path}:"):
        file, text = space_file.read(path)
        folder = path.resolve().parent
        with use_script_environment(file.trainable, folder):
            earlier_modules = set(sys.modules)
            with blame("trainable"):
                trainable = load_trainable(file.trainable, folder)
                schema = Schema(trainable)
            code = Code.of(trainable, sys.modules.keys() - earlier_modules)
            pinned = pinned_settings(options.set, schema)
            space = _build_space(path, file, options, pinned, trainable, schema)
            space = replace(
                space, trials=_trials(space, options.trials or file.trials, options, budget)
            )
            values = _values(space)
            inputs = {address: Input.at(address) for address in addresses(values, schema)}
            _try_configs(space, trainable, schema, inputs)
            if not options.grace and hasattr(trainable, "grace_steps"):
                needed = _grace(space, trainable.grace_steps, schema, inputs)
                space = replace(space, grace=min(max(space.grace, needed), space.steps))
            space = replace(space, brackets=min(file.scheduler.brackets, len(space.rungs)))
    secrets = SecretStore()
    space = secrets.redact_space(space)
    _collect_file_secrets(file, secrets)
    if options.like:
        from parfocal.hints import hints

        with blame("--like"):
            space = replace(space, hints=hints(space, options.like))
    variant = [
        {name: space.fixed[name] for name in pinned},
        options.seed,
        options.steps,
        options.grace,
    ]
    digest = hashlib.sha256(json.dumps(variant, sort_keys=True).encode()).hexdigest()
    suffix = "" if variant == [{}, None, None, None] else f"-{digest[:8]}"
    public_values = [(name, value) for name, value in values if name not in secrets.substitutions]
    return Plan(
        space=space,
        text=secrets.redact_toml(text),
        budget=budget,
        default_out=Path("runs", space.name + suffix),
        exports=hasattr(trainable, "export"),
        plot=getattr(trainable, "plot_trials", None),
        code=code,
        inputs=inputs,
        output_addresses=addresses([(n, v) for n, v in values if is_output_name(n)], schema),
        implicit_inputs=find_implicit_inputs(public_values, space.fixed.keys(), schema),
        parent_names=_find_parent_names([json.dumps(values).encode(), *code.sources.values()]),
        secrets=secrets,
    )


def _build_space(
    path: Path,
    file: space_file.SpaceFile,
    options: Options,
    pinned: Settings,
    trainable: type[Trainable],
    schema: Schema,
) -> Space:
    folder = path.resolve().parent
    with blame("[fixed]"):
        fixed = {k: schema.check(k, v, folder) for k, v in file.fixed.items() if k not in pinned}
    with blame("[search]"):
        search = {
            k: _checked(k, d, schema, folder) for k, d in file.search.items() if k not in pinned
        }
        search = conditions.settled(search, schema.defaults() | fixed | pinned)
    steps = options.steps or file.steps
    return Space(
        name=path.stem,
        trainable=file.trainable,
        folder=str(job_folder.portable(folder)),
        metric=file.metric,
        mode=file.mode,
        steps=steps,
        seed=options.seed or 0,
        seeds=file.seeds,
        tolerance=file.tolerance,
        pauses=hasattr(trainable, "state_dict"),
        tradeoff=file.tradeoff.metric if file.tradeoff else None,
        tradeoff_mode=file.tradeoff.mode if file.tradeoff else "min",
        defaults=schema.defaults(),
        fixed=fixed | pinned,
        search=search,
        grace=min(options.grace or file.scheduler.grace, steps),
        reduction_factor=file.scheduler.reduction_factor,
        **file.stop.model_dump(),
        **file.resources.model_dump(),
    )


def pinned_settings(given: Mapping[str, Any], schema: Schema) -> Settings:
    with blame("--set"):
        for name, value in given.items():
            if isinstance(value, str) and (value == f"{MASK}{name}" or f"={MASK}" in value):
                raise InputError(f"{name} is {value!r}, a redacted value. Give the real one.")
        values = {k: schema.parse(k, v) if isinstance(v, str) else v for k, v in given.items()}
        return {name: schema.check(name, value, Path.cwd()) for name, value in values.items()}


def _checked(name: str, dimension: Dimension, schema: Schema, folder: Path) -> Dimension:
    values = [schema.check(name, value, folder) for value in dimension.values]
    prior = None if dimension.prior is None else schema.check(name, dimension.prior, folder)
    if not dimension.is_range:
        return replace(dimension, values=values, prior=prior)
    if not schema.accepts(name, dimension.from_unit(1 / math.e)):
        raise InputError(f"{name} does not take every value of {dimension}. Use int or choice.")
    return dimension


def _trials(space: Space, trials: int | None, options: Options, budget: float | None) -> int | None:
    if not space.drawn:
        return min(options.trials or len(space.cells), len(space.cells))
    if not (trials or budget or space.plateau):
        raise InputError("trials is missing, and drawn settings need it. Add it, or give --budget.")
    return trials


def _try_configs(
    space: Space, trainable: type[Trainable], schema: Schema, inputs: dict[str, Input]
) -> None:
    """Let the trainable refuse what no trial could get past. Other values fail their own trial."""
    always = {name: dimension for name, dimension in space.search.items() if not dimension.when}
    given = space.defaults | space.fixed | always
    if missing := [name for name in schema.names if name not in given]:
        raise InputError(f"{missing[0]} has no default. Give it in [fixed] or [search].")
    errors = []
    for sample in _samples(space):
        try:
            config = schema.config(localized(sample, inputs))
            getattr(trainable, "check", lambda config: None)(config)
        except Exception as error:
            errors.append(str(error) if isinstance(error, ValueError) else describe(error))
        else:
            return
        if errors[1:] == errors[:1]:
            break
    raise InputError(errors[0])


def _grace(
    space: Space, grace: Callable[[Any], int], schema: Schema, inputs: dict[str, Input]
) -> int:
    """The longest that the trainable asks for."""
    longest = 1
    for sample in _samples(space):
        with suppress(ValueError):  # These settings fail their own trial.
            longest = max(longest, grace(schema.config(localized(sample, inputs))))
    return longest


def _samples(space: Space) -> Iterator[Settings]:
    """Settings from the middle and from both ends of the space."""
    for unit in (0.5, 0, 1):
        sample = {name: dimension.from_unit(unit) for name, dimension in space.search.items()}
        yield space.fixed | space.applying(sample)


def _values(space: Space) -> list[tuple[str, Any]]:
    searched = ((name, value) for name, d in space.search.items() for value in d.values)
    return [*space.fixed.items(), *searched]


def addresses(values: Iterable[tuple[str, Any]], schema: Schema) -> set[str]:
    """The paths in these values of settings."""
    return {address for name, value in values for address in schema.list_addresses(name, value)}


def _collect_file_secrets(file: space_file.SpaceFile, secrets: SecretStore) -> None:
    """Add the secrets that are in the file's text, but that `--set` or `when` has replaced."""
    for name, value in file.fixed.items():
        secrets.redact_value(name, value)
    for name, dimension in file.search.items():
        for value in [] if dimension.is_range else dimension.values:
            secrets.redact_value(name, value, is_searched=len(dimension.values) > 1)


def _find_parent_names(texts: Iterable[bytes]) -> frozenset[str]:
    names = {os.fsdecode(name) for text in texts for name in _PARENT_PATH.findall(text)}
    return frozenset(name for name in names if not name.startswith("trial-"))
