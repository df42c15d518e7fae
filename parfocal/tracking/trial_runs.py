"""Puts the MLflow runs that a trial's own code starts under that trial's run.

A trial never waits for its own run to be created. It starts its runs under the search's run, with
`OWNER_TAG`, and the mirror moves them. MLflow is neither imported nor contacted until a run starts.
"""

import inspect
import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, wraps
from types import ModuleType
from typing import TYPE_CHECKING, Any

from parfocal.errors import NodeError, describe
from parfocal.redaction import redact_text
from parfocal.secret_store import SecretStore
from parfocal.tracking import store

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Experiment

    from parfocal.stint import Stint

PARENT_TAG = "mlflow.parentRunId"
SEARCH_TAG = "parfocal.search"
OWNER_TAG = "parfocal.started_by_trial"
_IMPLICIT_RUN_TAG = "parfocal.implicit_run_of"
_SEARCH_RUN_TIMEOUT_SECONDS = 60


@dataclass
class RunOwner:
    tracking_uri: str
    search_name: str
    search_id: str
    trial: int
    is_resumed: bool
    """Whether the task continues from a checkpoint, and so continues its implicit run."""
    started_runs: list[str] = field(default_factory=list)


_owner: RunOwner | None = None


def describe_run_owner(task: Stint) -> dict[str, Any] | None:
    site, is_resumed = task.site, bool(task.checkpoint)
    owner = RunOwner(site.tracking_uri, task.space.name, site.search_id, task.trial, is_resumed)
    return vars(owner) if site.tracking_uri else None


def set_run_owner(owner: RunOwner | None) -> None:
    global _owner
    _owner = owner


def redirect_runs(mlflow: ModuleType) -> None:
    """Wrap `start_run`: the public name, and the one that `log_metric` and its siblings call."""
    start_run = mlflow.start_run
    vars(mlflow)["start_run"] = _wrap_start_run(start_run, is_implicit=False)
    mlflow.tracking.fluent.start_run = _wrap_start_run(start_run, is_implicit=True)
    _redact_params(mlflow.MlflowClient)


@contextmanager
def end_runs_on_exit(has_failed: Callable[[], bool]) -> Iterator[None]:
    """End the runs that the task has left active, so that the next trial does not log to them."""
    is_paused = False
    try:
        yield
    except GeneratorExit:
        is_paused = True
        raise
    finally:
        if _owner and _owner.started_runs:
            import mlflow

            status, client = "FAILED" if has_failed() else "FINISHED", mlflow.MlflowClient()
            while mlflow.active_run():
                with suppress(Exception):
                    mlflow.end_run(status)
            # Closing a generator inside `with start_run()` marks that run as failed.
            open_statuses = ("RUNNING", "FAILED") if is_paused else ("RUNNING",)
            with suppress(Exception):
                for run_id in _owner.started_runs:
                    if client.get_run(run_id).info.status in open_statuses:
                        client.set_terminated(run_id, status)


def find_experiment(client: MlflowClient, search_name: str) -> tuple[str, Experiment | None]:
    """Return a search's experiment name, and the experiment if it exists.

    That is the search's own name or, since a deleted experiment's cannot be used again, the next.
    """
    numbered = (f"{search_name} ({number})" for number in itertools.count(2))
    for name in itertools.chain([search_name], numbered):
        experiment = client.get_experiment_by_name(name)
        if experiment is None or experiment.lifecycle_stage == "active":
            break
    return name, experiment


def _redact_params(client_type: Any) -> None:
    """Mask the secrets in a trial's params, since `log_params(config)` is common."""
    log_param, log_batch = client_type.log_param, client_type.log_batch

    def redact_value(key: str, value: Any) -> Any:
        return SecretStore().redact_value(key, value) if _owner else value

    @wraps(log_param)
    def log_redacted_param(
        self: Any, run_id: str, key: str, value: Any, *args: Any, **kwargs: Any
    ) -> Any:
        return log_param(self, run_id, key, redact_value(key, value), *args, **kwargs)

    @wraps(log_batch)
    def log_redacted_batch(
        self: Any, run_id: str, metrics: Any = (), params: Any = (), *args: Any, **kwargs: Any
    ) -> Any:
        redacted = [type(p)(p.key, redact_value(p.key, p.value)) for p in params]
        return log_batch(self, run_id, metrics, redacted, *args, **kwargs)

    client_type.log_param, client_type.log_batch = log_redacted_param, log_redacted_batch


def _wrap_start_run(start_run: Callable[..., Any], *, is_implicit: bool) -> Callable[..., Any]:
    @wraps(start_run)
    def start_owned_run(*args: Any, **kwargs: Any) -> Any:
        import mlflow

        if not (owner := _owner):
            return start_run(*args, **kwargs)
        arguments = inspect.signature(start_run).bind(*args, **kwargs).arguments
        if not arguments.get("run_id"):
            experiment_id, search_run_id = _wait_for_search_run(
                owner.tracking_uri, owner.search_name, owner.search_id
            )
            mlflow.set_tracking_uri(owner.tracking_uri)
            mlflow.set_experiment(experiment_id=experiment_id)
            arguments["experiment_id"] = experiment_id
            if not (arguments.get("parent_run_id") or mlflow.active_run()):
                _attach_to_trial(arguments, owner, search_run_id, is_implicit=is_implicit)
        run = start_run(**arguments)
        owner.started_runs.append(run.info.run_id)
        return run

    return start_owned_run


def _attach_to_trial(
    arguments: dict[str, Any], owner: RunOwner, search_run_id: str, *, is_implicit: bool
) -> None:
    import mlflow

    tags = {PARENT_TAG: search_run_id, OWNER_TAG: str(owner.trial)}
    if is_implicit:
        tags[_IMPLICIT_RUN_TAG] = f"{owner.search_id}/{owner.trial}"
        if owner.is_resumed and not owner.started_runs:
            condition = f"tags.`{_IMPLICIT_RUN_TAG}` = '{tags[_IMPLICIT_RUN_TAG]}'"
            client = mlflow.MlflowClient()
            for run in client.search_runs([arguments["experiment_id"]], condition, max_results=1):
                arguments["run_id"] = run.info.run_id
                return
    arguments["tags"] = (arguments.get("tags") or {}) | tags
    arguments["run_name"] = arguments.get("run_name") or f"logged by trial {owner.trial}"


@cache
def _wait_for_search_run(tracking_uri: str, search_name: str, search_id: str) -> tuple[str, str]:
    """Return the ids of the experiment and of the search's run, which the mirror creates."""
    from mlflow import MlflowClient

    deadline = time.monotonic() + _SEARCH_RUN_TIMEOUT_SECONDS
    cause = "the search has no run there. Give --tracking a store that every node can reach"
    while time.monotonic() < deadline:
        file = store.sqlite_file(tracking_uri)
        try:
            if file is None or (file.exists() and file.stat().st_size):
                client = MlflowClient(tracking_uri)
                if experiment := find_experiment(client, search_name)[1]:
                    condition = f"tags.`{SEARCH_TAG}` = '{search_id}'"
                    for run in client.search_runs([experiment.experiment_id], condition):
                        return experiment.experiment_id, run.info.run_id
        except Exception as error:
            cause = describe(error)
        time.sleep(0.2)
    raise NodeError(redact_text(f"A trial cannot log to MLflow at {tracking_uri}: {cause}."))
