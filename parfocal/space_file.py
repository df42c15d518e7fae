"""The TOML file of a space: finding it, and checking all that needs no trainable."""

import math
import tomllib
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from parfocal.dimensions import KINDS, Dimension
from parfocal.durations import seconds
from parfocal.errors import InputError, suggest

MAX_BYTES = 2**20
MAX_CELLS = 100_000
MAX_TRIALS = 1_000_000
MAX_STEPS = 10_000_000

_PACKAGE = Path(__file__).parent
_SHIPPED = (_PACKAGE / "spaces", _PACKAGE.parent / "spaces")  # In a wheel, and in a clone.

_Word = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


class _Table(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            raise ValueError("must be a table. Write its name in brackets above its keys.")
        folded = {key.lower(): value for key, value in table.items()}
        if len(folded) < len(table):
            raise ValueError("has one key twice, in different cases. Remove one.")
        for key in folded:
            if key not in cls.model_fields:
                raise ValueError(
                    f"{key} is not a key here. {_place(key) or suggest(key, cls.model_fields)}"
                )
        return folded


class Scheduler(_Table):
    grace: int = Field(1, ge=1)
    reduction_factor: float = Field(3, gt=1)
    brackets: int = Field(1, ge=1)


class Resources(_Table):
    cpus: float = Field(1, gt=0)
    gpus: Annotated[Annotated[float, Field(ge=0)] | Literal["auto"], _Word] = "auto"
    step_timeout: Annotated[float | None, BeforeValidator(seconds)] = None

    @field_validator("gpus")
    @classmethod
    def _whole_above_one(cls, gpus: float | str) -> float | str:
        if isinstance(gpus, float) and gpus > 1 and gpus % 1:
            raise ValueError(f"cannot be {gpus}. Give a share of one GPU, or a whole number.")
        return gpus


class Tradeoff(_Table):
    metric: str = Field(min_length=1)
    mode: Annotated[Literal["min", "max"], _Word] = "min"


class Stop(_Table):
    target: float | None = None
    plateau: int | None = Field(None, ge=1)


def _dimension(table: Any) -> Dimension:
    given = {key.lower(): value for key, value in table.items()} if isinstance(table, dict) else {}
    prior, step, when = (given.pop(key, None) for key in ("prior", "step", "when"))
    if len(given) > 1 and (odd := given.keys() - KINDS):
        raise ValueError(
            f"has the unknown key {min(odd)}. Beside its kind go prior, step and when."
        )
    if len(given) != 1:
        raise ValueError(
            f"needs one of {', '.join(KINDS)}, as in {{ choice = [1, 2] }}. "
            "A single value goes in [fixed]."
        )
    ((kind, values),) = given.items()
    if kind not in KINDS:
        raise ValueError(f"has the unknown kind {kind}. {suggest(kind, KINDS)}")
    if not isinstance(values, list) or not values:
        raise ValueError(f"has no list of values. Write {kind} = [A, B].")
    if not isinstance(when, dict | None):
        raise ValueError('has a when that is no table. Write it as when = { optimizer = "sgd" }.')
    when = {name: on if isinstance(on, list) else [on] for name, on in (when or {}).items()}
    dimension = Dimension(kind, values, prior, step, when)
    if step is not None and kind not in ("uniform", "int"):
        raise ValueError(f"is {kind}, which takes no step. Use uniform or int, or remove it.")
    if dimension.is_range:
        _check_range(dimension)
    elif len({repr(value) for value in values}) < len(values):
        raise ValueError("has a value twice. Remove one.")
    elif prior is not None and kind == "grid":
        raise ValueError("is a grid, which tries every value. Remove its prior.")
    elif prior is not None and prior not in values:
        raise ValueError(
            f"has the prior {prior!r}, which is not among its choices. Add it to them."
        )
    return dimension


def _check_range(dimension: Dimension) -> None:
    kind, ends, prior = dimension.kind, dimension.values, dimension.prior
    types, numbers = ((int,), "whole numbers") if dimension.is_whole else ((int, float), "numbers")
    if len(ends) != 2 or not all(type(end) in types and math.isfinite(end) for end in ends):
        raise ValueError(f"has {kind} = {ends}. Give two {numbers}, as [LOW, HIGH].")
    low, high = ends
    if low > high:
        raise ValueError(f"has a reversed range. Write {kind} = [{high}, {low}].")
    if low == high:
        raise ValueError(f"has an empty range. Widen it, or put {low} in [fixed].")
    if dimension.is_log and low <= 0:
        raise ValueError(f"is {kind} from {low}. Start above 0, or use {kind[3:]}.")
    if (step := dimension.step) is not None:
        if not (type(step) in types and 0 < step <= high - low):
            raise ValueError(
                f"has the step {step!r}. Give one of the {numbers} up to {high - low:g}."
            )
        if not math.isclose(last := dimension.nearest(high), high):
            raise ValueError(f"does not get to {high} in steps of {step}. End it at {last}.")
    if prior is not None and not (type(prior) in types and low <= prior <= high):
        raise ValueError(
            f"has the prior {prior!r}. Give one of the {numbers} from {low} to {high}."
        )
    if prior is not None and prior != dimension.nearest(prior):
        raise ValueError(f"has a prior between its steps. Give {dimension.nearest(prior)}.")


class SpaceFile(_Table):
    trainable: str
    metric: str = Field(min_length=1)
    mode: Annotated[Literal["min", "max"], _Word]
    steps: int = Field(ge=1, le=MAX_STEPS)
    trials: int | None = Field(None, ge=1, le=MAX_TRIALS)
    seeds: int = Field(1, ge=1, le=100)
    tolerance: float | None = Field(None, ge=0)
    fixed: dict[str, Any] = {}
    search: dict[str, Annotated[Dimension, BeforeValidator(_dimension)]] = {}
    tradeoff: Tradeoff | None = None
    stop: Stop = Stop.model_construct()
    scheduler: Scheduler = Scheduler.model_construct()
    resources: Resources = Resources.model_construct()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if both := self.fixed.keys() & self.search.keys():
            raise ValueError(f"{min(both)} is in both [fixed] and [search]. Remove one.")
        if self.seeds > 1 and self.stop.target is not None:
            raise ValueError(
                "[stop] target ends the search before seeds could be used. Remove one."
            )
        if self.tradeoff and self.tradeoff.metric == self.metric:
            raise ValueError(f"[tradeoff] metric is {self.metric} again. Name a second objective.")
        if self.scheduler.grace > self.steps:
            raise ValueError(f"[scheduler] grace is over steps. Give {self.steps} at most.")
        cells = math.prod(len(d.values) for d in self.search.values() if d.kind == "grid")
        if cells > MAX_CELLS:
            raise ValueError(
                f"[search] has a grid of {cells:,} cells, over the limit of {MAX_CELLS:,}. "
                "Draw some settings with choice."
            )
        if all(d.kind == "grid" for d in self.search.values()) and (self.trials or cells) < cells:
            raise ValueError(f"trials would leave out some of the {cells} grid cells. Remove it.")
        return self


def find(space: str | PathLike[str]) -> Path:
    """A space's file, from its path or the name of a shipped one."""
    if (path := Path(space).expanduser()).is_file():
        return path
    files = shipped()
    if str(space) not in files:
        raise InputError(f"{space} is no file and no shipped space. {suggest(path.stem, files)}")
    return files[str(space)]


def shipped() -> dict[str, Path]:
    return {file.stem: file for folder in _SHIPPED for file in sorted(folder.glob("*.toml"))}


def read(path: Path) -> tuple[SpaceFile, str]:
    """The space and its text. Errors name the key and the fix; the caller adds the file."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"it is over the limit of {MAX_BYTES // 2**20} MiB for a space.")
        text = path.read_text(encoding="utf-8-sig")
        return SpaceFile.model_validate(tomllib.loads(text)), text
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text. Save it in UTF-8.") from None
    except OSError as error:
        raise InputError(f"it cannot be read: {error.strerror}.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"it is not TOML: {error}.") from None
    except ValidationError as error:
        raise InputError(_explain(error.errors()[0])) from None


def _explain(error: Any) -> str:
    keys = list(error["loc"][:2])
    if keys and keys[0] in ("fixed", "search", "tradeoff", "stop", "scheduler", "resources"):
        keys[0] = f"[{keys[0]}]"
    if error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
    elif error["type"] == "missing" and keys[1:]:
        problem = "is missing. Add it to that table."
    elif error["type"] == "missing":
        problem = "is missing. Give it at the top of the file, above any [table]."
    else:
        problem = (
            f"cannot be {error['input']!r}. {error['msg'].replace('Input should be', 'Give')}."
        )
    return " ".join([*keys, problem])


def _place(key: str) -> str | None:
    """Where a key belongs that has been put in the wrong table."""
    places: dict[str, type[_Table]] = {
        "to [scheduler]": Scheduler,
        "to [resources]": Resources,
        "to [stop]": Stop,
        "to the top": SpaceFile,
    }
    return next((f"Move it {p}." for p, table in places.items() if key in table.model_fields), None)
