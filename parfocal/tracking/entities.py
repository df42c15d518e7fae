"""A search's names and values, made to fit MLflow's limits."""

import itertools
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

_LONGEST_KEY, _LONGEST_VALUE = 240, 6000
_METRICS_PER_BATCH, _OTHERS_PER_BATCH = 800, 100


def keys(names: Iterable[str]) -> dict[str, str]:
    """A key of its own for each name. More names at the end leave the earlier keys as they are."""
    found: dict[str, str] = {}
    for name in names:
        parts = re.sub(r"[^\w/.:\- ]", "_", name)[:_LONGEST_KEY].split("/")
        stem = "/".join(re.sub(r"^\.+", "_", part) or "_" for part in parts)
        numbered = (f"{stem}_{n}" for n in itertools.count(2))
        found[name] = next(k for k in itertools.chain([stem], numbered) if k not in found.values())
    return found


def text(value: Any) -> str:
    plain = json.dumps(value) if isinstance(value, list | dict) else str(value)
    return plain[:_LONGEST_VALUE]


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def log(
    client: MlflowClient,
    run: str,
    *,
    metrics: Iterable[Metric] = (),
    params: Mapping[str, Any],
    tags: Mapping[str, Any],
) -> None:
    """In as few batches as will do. Tags go last, so that they can say what has been written."""
    names = keys(params)
    metric_batches = _batches(list(metrics), _METRICS_PER_BATCH)
    param_batches = _batches(
        [Param(names[k], text(v)) for k, v in params.items()], _OTHERS_PER_BATCH
    )
    batches = list(itertools.zip_longest(metric_batches, param_batches))
    for number, (some_metrics, some_params) in enumerate(batches, 1):
        last = [RunTag(k, text(v)) for k, v in tags.items() if number == len(batches)]
        client.log_batch(run, some_metrics or [], some_params or [], last)


def _batches(entities: list[Any], size: int) -> list[list[Any]]:
    return [entities[i : i + size] for i in range(0, len(entities), size)] or [[]]
