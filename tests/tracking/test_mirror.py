"""The mirror against a real SQLite store."""

from contextlib import closing

import pytest
from mlflow import MlflowClient
from mlflow.entities import ViewType

from parfocal import journal
from parfocal.records import Closed, Drawn, Opened, Started, Stepped
from parfocal.storage import Disk
from parfocal.tracking.mirror import Mirror
from tests.simulation import space

ODD_NAMES = ["acc@1", "acc#1", "acc_1", "../up", "/a//b/", "", ".", "é", "n" * 300]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        uri = f"sqlite:///{tmp_path_factory.mktemp('store')}/mlflow.db"
        patch.setenv("MLFLOW_TRACKING_URI", uri)
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        yield MlflowClient()


@pytest.fixture
def writer(tmp_path):
    with closing(journal.open_writer(Disk(tmp_path))) as writer:
        fixed = {f"setting {i}": "v" * 7000 for i in range(120)}
        plan = space(name=tmp_path.name, steps=1500, fixed=fixed)
        writer.write(Opened("id", plan, ""), Drawn(0, {"x": 0.5}), Started(0, 1500))
        yield writer


def runs(client, name):
    experiment = client.get_experiment_by_name(name).experiment_id
    found = client.search_runs([experiment], run_view_type=ViewType.ALL)
    return sorted(found, key=lambda run: run.data.tags.get("parfocal.trial", ""))


def test_odd_names_and_long_curves_arrive_whole_and_once(client, writer, tmp_path):
    steps = [Stepped(0, step, {"loss": 1 / step}) for step in range(2, 1501)]
    writer.write(Stepped(0, 1, {"loss": 1.0} | dict.fromkeys(ODD_NAMES, 0.5)), *steps[:900])
    list(Mirror(Disk(tmp_path)).catch_up(last=False))
    writer.write(*steps[900:], Closed("finished"))
    for _ in range(2):
        list(Mirror(Disk(tmp_path)).catch_up(last=True))
    parent, child = runs(client, tmp_path.name)
    curve = client.get_metric_history(child.info.run_id, "loss")
    assert sorted((m.step, m.value) for m in curve) == [(s, 1 / s) for s in range(1, 1501)]
    assert len(child.data.metrics) == 1 + len(ODD_NAMES)
    assert len(child.data.params) == 121
    assert (parent.info.status, child.info.status) == ("FINISHED", "FINISHED")


def test_a_dead_drivers_runs_are_not_left_running(client, writer, tmp_path):
    mirror = Mirror(Disk(tmp_path))
    list(mirror.catch_up(last=False))
    assert [run.info.status for run in runs(client, tmp_path.name)] == ["RUNNING"] * 2
    list(mirror.catch_up(last=True))
    assert [run.info.status for run in runs(client, tmp_path.name)] == ["KILLED"] * 2


def test_what_a_user_has_deleted_stays_deleted(client, writer, tmp_path):
    list(Mirror(Disk(tmp_path)).catch_up(last=False))
    parent, child = runs(client, tmp_path.name)
    client.delete_run(child.info.run_id)
    writer.write(Stepped(0, 1, {"loss": 1.0}))
    list(Mirror(Disk(tmp_path)).catch_up(last=True))
    assert len(runs(client, tmp_path.name)) == 2
    client.delete_experiment(parent.info.experiment_id)
    list(Mirror(Disk(tmp_path)).catch_up(last=True))
    assert len(runs(client, f"{tmp_path.name} (2)")) == 2


def test_foreign_run_under_parent_does_not_stop_sync(client, writer, tmp_path):
    list(Mirror(Disk(tmp_path)).catch_up(last=False))
    parent, child = runs(client, tmp_path.name)
    client.create_run(parent.info.experiment_id, tags={"mlflow.parentRunId": parent.info.run_id})
    writer.write(Stepped(0, 1, {"loss": 0.25}))
    list(Mirror(Disk(tmp_path)).catch_up(last=True))
    assert client.get_run(child.info.run_id).data.metrics == {"loss": 0.25}


def test_best_score_follows_latest_run_when_it_gets_worse(client, tmp_path):
    plan = space(name=tmp_path.name, steps=1, seeds=2)
    first = [Drawn(0, {"x": 0}), Drawn(1, {"x": 1})]
    first += [Stepped(0, 1, {"loss": 0.2}, time=10), Stepped(1, 1, {"loss": 0.1}, time=20)]
    second = [Drawn(2, {"x": 1}, repeat_of=1), Stepped(2, 1, {"loss": 0.9})]
    second += [Drawn(3, {"x": 0}, repeat_of=0), Stepped(3, 1, {"loss": 0.2})]
    for records, expected in ((first, 0.1), (second, 0.2)):
        with closing(journal.open_writer(Disk(tmp_path))) as writer:
            writer.write(Opened("id", plan, ""), *records, Closed("finished"))
        list(Mirror(Disk(tmp_path)).catch_up(last=True))
        assert runs(client, tmp_path.name)[0].data.metrics == {"best_loss": expected}
