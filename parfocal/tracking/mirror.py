"""Brings MLflow up to date with a journal. It may be stopped and begun again at any point."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Run, ViewType

from parfocal import journal
from parfocal.history import History
from parfocal.records import Closed
from parfocal.storage import Folder
from parfocal.tracking import database, entities, store
from parfocal.tracking.entities import milliseconds
from parfocal.tracking.trial_runs import OWNER_TAG, PARENT_TAG, SEARCH_TAG, find_experiment
from parfocal.trial import Trial

_STATUS = {
    "running": "RUNNING",
    "paused": "SCHEDULED",
    "interrupted": "KILLED",
    "cut": "FINISHED",
    "finished": "FINISHED",
    "diverged": "FAILED",
    "failed": "FAILED",
}


@dataclass
class _Child:
    """What the store has of one trial."""

    run: str
    status: str = "RUNNING"
    state: str = ""
    steps: int = 0
    final_score: str = ""
    deleted: bool = False

    @classmethod
    def of(cls, run: Run) -> _Child:
        tags, info = run.data.tags, run.info
        written = tags.get("parfocal.state", ""), int(tags.get("parfocal.steps", 0))
        final_score, deleted = (
            tags.get("parfocal.final_score", ""),
            info.lifecycle_stage == "deleted",
        )
        return cls(info.run_id, info.status, *written, final_score, deleted)


class Mirror:
    def __init__(self, out: Folder) -> None:
        self._out = out
        self._database = store.sqlite_file(os.environ["MLFLOW_TRACKING_URI"])
        # Prepared while Ray starts, and applied once there is a search to store.
        self._schema = database.prepare_schema(self._database) if self._database else []
        self._reader, self._history = journal.Reader(out), History()
        self._stale: set[int] = set()
        self._search_id = ""

    @cached_property
    def _client(self) -> MlflowClient:
        if self._database and self._schema:
            database.apply_schema(self._database, self._schema)
        return MlflowClient()

    def _find_runs(self) -> None:
        self._search_id = self._history.runs[0].search
        self._experiment = self._find_experiment()
        self._parent = self._find_parent()
        self._children: dict[int, _Child] = {}
        for run in self._search(f"tags.`{PARENT_TAG}` = '{self._parent}'", ViewType.ALL):
            if (number := run.data.tags.get("parfocal.trial", "")).isdecimal():
                self._children[int(number)] = _Child.of(run)  # Newest first: a copy does not win.
        self._phase = "", 0

    def catch_up(self, *, last: bool) -> Iterator[None]:
        """Yields after each trial. `last` says that the driver is gone."""
        history = self._history
        for record in self._reader.read():
            history.apply(record)
            self._stale |= {record.trial} if hasattr(record, "trial") else set()
        if not history.runs:
            return
        if history.runs[0].search != self._search_id:
            self._find_runs()
        if last and history.state == "running":
            history.apply(Closed("interrupted", time=history.updated))
        phase = history.state, len(history.runs)
        if phase != self._phase:
            self._stale = set(range(len(history.trials)))
        # Those that MLflow shows as running go first, in case there is no time for the others.
        for number in sorted(self._stale, key=lambda n: (not self._shown_running(n), n)):
            self._write_trial(history.trials[number])
            yield
        if self._stale or last:
            self._move_runs_under_trials()
        self._stale.clear()
        if phase != self._phase:
            self._write_search()
            self._phase = phase

    def _move_runs_under_trials(self) -> None:
        """Give the runs that trials have started their trial's run as the parent."""
        condition = f"tags.`{OWNER_TAG}` LIKE '%' AND tags.`{PARENT_TAG}` = '{self._parent}'"
        for run in list(self._search(condition, ViewType.ACTIVE_ONLY)):
            if child := self._children.get(int(run.data.tags[OWNER_TAG])):
                self._client.set_tag(run.info.run_id, PARENT_TAG, child.run)

    def _shown_running(self, number: int) -> bool:
        return number in self._children and self._children[number].status == "RUNNING"

    def _write_trial(self, trial: Trial) -> None:
        child = self._children.get(trial.number) or self._create_child(trial)
        if child.deleted:
            return
        final_score = self._format_final_score(trial)
        if (child.state, child.steps, child.final_score) != (trial.state, trial.step, final_score):
            tags = {"error": trial.error, "device": trial.device, "final_score": final_score}
            if trial.traceback:
                self._client.log_text(child.run, trial.traceback, "traceback.txt")
            key = entities.keys(self._history.metrics)
            entities.log(
                self._client,
                child.run,
                metrics=(
                    Metric(key[name], value, milliseconds(step.time), step.step)
                    for step in trial.steps[child.steps :]
                    for name, value in step.metrics.items()
                ),
                params={} if child.state else self._history.config(trial),
                tags={"parfocal.state": trial.state, "parfocal.steps": trial.step}
                | {f"parfocal.{name}": text for name, text in tags.items() if text},
            )
            if child.final_score and not final_score:
                self._client.delete_tag(child.run, "parfocal.final_score")
            child.state, child.steps, child.final_score = trial.state, trial.step, final_score
        halted = trial.state == "paused" and self._history.state == "interrupted"
        status = _STATUS["interrupted" if halted else trial.state]
        if status != child.status:
            ended = trial.steps[-1].time if trial.steps else trial.created
            self._client.set_terminated(child.run, status, milliseconds(ended))
            child.status = status

    def _format_final_score(self, trial: Trial) -> str:
        """Return the score that the trial returned or got when trained again, if it is another."""
        last = trial.steps[trial.scored_step - 1].metrics if trial.scored_step else {}
        return (
            "" if trial.value in (None, last.get(self._history.space.metric)) else str(trial.value)
        )

    def _write_search(self) -> None:
        history, space, best = self._history, self._history.space, self._history.best()
        tags = {"parfocal.state": history.state, "parfocal.out": self._out, **self._provenance()}
        metrics = []
        if history.state != "running":
            tags |= {"parfocal.reason": history.reason}
            for name in ("results.parquet", "report.html", "trials.png"):
                with suppress(FileNotFoundError), self._out.reading(name) as file:
                    self._client.log_artifact(self._parent, str(file))
            if best and best.mean is not None:
                tags |= {"parfocal.best_trial": best.number}
                name = f"best_{entities.keys([space.metric])[space.metric]}"
                # MLflow shows the value with the highest step, so each run uses the next.
                step = len(history.runs) - 1
                metrics.append(Metric(name, best.mean, milliseconds(history.updated), step))
                self._write_winner(best)
        names = ("trainable", "metric", "mode", "steps", "seed", "grace", "reduction_factor")
        params = {name: getattr(space, name) for name in (*names, "brackets")}
        params |= {f"fixed.{name}": value for name, value in space.fixed.items()}
        params |= {f"search.{name}": dimension for name, dimension in space.search.items()}
        stored_keys = self._client.get_run(self._parent).data.params  # They cannot be changed.
        params = {
            k: params[k] for k, key in entities.keys(params).items() if key not in stored_keys
        }
        self._client.log_text(self._parent, history.runs[-1].text, f"{space.name}.toml")
        entities.log(self._client, self._parent, metrics=metrics, params=params, tags=tags)
        self._client.set_terminated(
            self._parent, _STATUS[history.state], milliseconds(history.updated)
        )

    def _write_winner(self, best: Trial) -> None:
        export, child = self._history.exported, self._children[best.number]
        if not (export and self._history.holds_export_of(best)) or child.deleted:
            return
        if self._client.get_run(child.run).data.tags.get("parfocal.export") != str(export.time):
            with suppress(FileNotFoundError), self._out.reading("best") as folder:
                self._client.log_artifacts(child.run, str(folder), "best")
                self._client.set_tag(child.run, "parfocal.export", str(export.time))

    def _provenance(self) -> dict[str, object]:
        run = self._history.runs[-1]
        tags: dict[str, object] = {f"parfocal.version.{k}": v for k, v in run.versions.items()}
        if "commit" in run.versions:
            tags["mlflow.source.git.commit"] = tags.pop("parfocal.version.commit")
        source = next(iter(run.digests.values()), "")
        return tags | {"parfocal.seed": run.space.seed, "parfocal.source_sha256": source}

    def _create_child(self, trial: Trial) -> _Child:
        tags: dict[str, object] = {
            PARENT_TAG: self._parent,
            "parfocal.trial": trial.number,
        }
        tags |= self._provenance() | {"parfocal.seed": trial.seed}
        if trial.repeat_of is not None:
            tags["parfocal.repeat_of"] = trial.repeat_of
        run = self._create(f"trial {trial.number}", trial.created, tags)
        self._children[trial.number] = _Child(run)
        return self._children[trial.number]

    def _create(self, name: str, began: float, tags: dict[str, object]) -> str:
        texts = {key: entities.text(value) for key, value in tags.items()}
        return self._client.create_run(
            self._experiment, milliseconds(began), texts, name
        ).info.run_id

    def _find_parent(self) -> str:
        first = self._history.runs[0]
        for run in self._search(f"tags.`{SEARCH_TAG}` = '{first.search}'", ViewType.ACTIVE_ONLY):
            return run.info.run_id
        return self._create(Path(str(self._out)).name, first.time, {SEARCH_TAG: first.search})

    def _find_experiment(self) -> str:
        search_name = self._history.space.name
        name, experiment = find_experiment(self._client, search_name)
        if experiment:
            return experiment.experiment_id
        # An SQLite store keeps its artifacts beside it, wherever a search is started.
        file = self._database
        artifacts = (file.parent / "mlruns" / search_name).as_uri() if file else None
        kind = {"mlflow.experimentKind": "custom_model_development"}  # The UI opens on its runs.
        return self._client.create_experiment(name, artifacts, kind)

    def _search(self, condition: str, view: int) -> Iterator[Run]:
        token = None
        while True:
            page = self._client.search_runs([self._experiment], condition, view, page_token=token)
            yield from page
            if not (token := page.token):
                return
