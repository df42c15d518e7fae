"""Recorded curves, read from a search's output or from any table laid out like results.parquet."""

import json
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from parfocal.errors import InputError, suggest
from parfocal.results import load
from parfocal.space import Settings
from parfocal.storage import open_folder

MAX_ROWS = 20_000_000


@dataclass(frozen=True)
class Curves:
    mode: Literal["min", "max"]
    settings: list[Settings]
    scores: list[list[float | None]]
    """By trial and step. None where a step has no score."""

    @cached_property
    def bests(self) -> np.ndarray:
        """Each trial's lowest loss before any divergence. Infinite if it has none."""
        sign = 1 if self.mode == "min" else -1
        curves = (sign * np.array([s for s in c if s is not None], float) for c in self.scores)
        sound = (curve[np.logical_and.accumulate(np.isfinite(curve))] for curve in curves)
        return np.array([curve.min(initial=np.inf) for curve in sound])


def read(address: str | PathLike[str], metric: str, mode: Literal["min", "max"]) -> Curves:
    """A table's curves of that metric or, from an output folder that lacks it, of its own."""
    folder, _, name = str(address).rstrip("/").rpartition("/")
    place = open_folder(folder or ("/" if str(address).startswith("/") else "."))
    if place.exists(f"{name}/journal"):
        results = load(address)
        table = results.table()
        if metric not in table.column_names:
            metric, mode = results.metric, results.space.mode
    else:
        try:
            with place.reading(name) as file:
                if pyarrow.parquet.read_metadata(file).num_rows > MAX_ROWS:
                    raise InputError(f"{address} is over the limit of {MAX_ROWS:,} rows.")
                table = pyarrow.parquet.read_table(file)
        except FileNotFoundError:
            raise InputError(f"{address} does not exist. Correct the path.") from None
        except pa.ArrowException, OSError:
            raise InputError(f"{address} is no Parquet table and no search's output.") from None
    try:
        return _curves(table, metric, mode)
    except InputError as error:
        raise InputError(f"{address} {error}") from None


def _curves(table: pa.Table, metric: str, mode: Literal["min", "max"]) -> Curves:
    if not table.num_rows:
        raise InputError("has no rows.")
    trials, steps, scores = (_column(table, name) for name in ("trial", "step", metric))
    if not (pa.types.is_integer(scores.type) or pa.types.is_floating(scores.type)):
        raise InputError(f"has no numbers in {metric}.")
    if trials.null_count or steps.null_count or not pa.types.is_integer(steps.type):
        raise InputError("needs a trial and a whole number as step in every row.")
    _, owner = np.unique(trials.to_numpy(), return_inverse=True)
    order = np.lexsort([steps.to_numpy(), owner])
    later = np.diff(owner[order]) == 0
    if (twice := later & (np.diff(steps.to_numpy()[order]) == 0)).any():
        row = int(order[twice.argmax()])
        raise InputError(f"has step {steps[row]} of trial {trials[row]} twice.")
    starts = [0, *(np.flatnonzero(~later) + 1)]
    values = scores.take(order).to_pylist()
    names = [name for name in table.column_names if name.lower().startswith("config.")]
    rows = table.select(names).take(order[starts]).to_pylist() if names else [{}] * len(starts)
    return Curves(
        mode,
        [
            {name[7:]: _plain(v) for name, v in row.items() if v is not None and v == v}
            for row in rows
        ],
        [values[a:b] for a, b in zip(starts, [*starts[1:], len(values)], strict=True)],
    )


def _column(table: pa.Table, name: str) -> pa.ChunkedArray:
    names = [n for n in table.column_names if not n.lower().startswith("config.")]
    for match in (name, *(other for other in names if other.strip().lower() == name.lower())):
        if match in names:
            return table[match]
    raise InputError(f"has no column {name}. {suggest(name, names)}")


def _plain(value: Any) -> Any:
    return (
        value
        if isinstance(value, int | float | str)
        else json.loads(json.dumps(value, default=str))
    )
