"""What must hold after any search of the toy, whatever has gone wrong on the way."""

import math
from pathlib import Path

from mlflow import MlflowClient

from parfocal import InputError, load
from tests.toy import loss


def steps_taken(out="runs/toy"):
    try:
        return sum(trial.steps for trial in load(out).trials)
    except InputError:
        return 0


def tracked(name="toy", uri=None):
    """The client, the parent run, and the child runs by trial."""
    client = MlflowClient(uri or f"sqlite:///{Path('mlflow.db').resolve()}")
    runs = client.search_runs([client.get_experiment_by_name(name).experiment_id])
    parent, *children = sorted(runs, key=lambda run: int(run.data.tags.get("parfocal.trial", -1)))
    return client, parent, children


def assert_whole(results, uri=None):
    space = results.space
    assert (results.state, len(results.trials)) == ("finished", space.trials)
    sound = [trial for trial in results.trials if trial.value is not None]
    rows = results.table().to_pylist()
    for trial in sound:
        curve = [row["loss"] for row in rows if row["trial"] == trial.trial]
        assert curve == [loss(trial.config["x"], step + 1) for step in range(trial.steps)]
    # One seed gives every trial the same draws, unless a restore has lost its place.
    plain = [row for row in rows if row.get("config.fault") != "meddle"]
    assert len({(row["step"], row["draws"]) for row in plain}) == space.steps
    for rung in space.rungs[:-1]:
        there = sorted((t for t in sound if t.steps >= rung), key=lambda t: loss(t.config["x"], 1))
        assert all(trial.steps > rung for trial in there[: math.ceil(len(there) / 3)])

    client, parent, children = tracked(space.name, uri)
    assert parent.info.status == "FINISHED"
    for trial, run in zip(results.trials, children, strict=True):
        assert run.data.tags["mlflow.parentRunId"] == parent.info.run_id
        assert run.data.tags["parfocal.state"] == trial.state
        assert run.info.status == ("FINISHED" if trial.state in ("cut", "finished") else "FAILED")
        assert run.data.params["x"] == str(trial.config["x"])
        curve = client.get_metric_history(run.info.run_id, "acc_1")
        assert sorted(metric.step for metric in curve) == list(range(1, trial.steps + 1))
