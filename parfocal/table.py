"""The results as a table, with one row for each step of each trial."""

import json
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from parfocal.history import History
from parfocal.storage import Folder
from parfocal.storage.disk import disk_faults

FILE = "results.parquet"
FORMAT_VERSION = 1


def tabulate(history: History) -> pa.Table:
    trials, space = history.trials, history.space
    steps = [step for trial in trials for step in trial.steps]
    owners = pa.array([step.trial for step in steps], pa.int64())
    own = {
        "trial": owners,
        "step": pa.array([step.step for step in steps], pa.int64()),
        "seconds": pa.array([step.seconds for step in steps], pa.float64()),
        "state": pa.array([trial.state for trial in trials], pa.string()).take(owners),
    }
    if space.seeds > 1:
        own["seed"] = pa.array([trial.seed for trial in trials], pa.int64()).take(owners)
    if any(trial.device for trial in trials) and "device" not in history.metrics:
        own["device"] = pa.array([trial.device or None for trial in trials]).take(owners)
    configs = [history.config(trial) for trial in trials]
    settings = {
        f"config.{name}": _column([config.get(name) for config in configs]).take(owners)
        for name in space.defaults | space.fixed | space.search
    }
    metrics = {
        f"metric.{name}" if name in own | settings else name: pa.array(
            [step.metrics.get(name) for step in steps], pa.float64()
        )
        for name in history.metrics
    }
    return pa.table(own | metrics | settings, metadata={"parfocal.results": str(FORMAT_VERSION)})


def write(history: History, out: Folder) -> None:
    with out.writing(FILE) as file, disk_faults(out):
        pyarrow.parquet.write_table(tabulate(history), file)


def _column(values: list[Any]) -> pa.Array:
    """The values in their own type or, where they share none, as JSON."""
    try:
        if not any(isinstance(value, dict) for value in values):
            return pa.array(values)
    except pa.ArrowException, OverflowError:
        pass
    return pa.array([None if value is None else json.dumps(value) for value in values])
