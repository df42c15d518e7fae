"""Searches on a cluster of real nodes, with a real MLflow server and a real S3 server."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml

from parfocal import load
from parfocal.results import read_history
from parfocal.storage import open_folder
from tests.invariants import assert_whole, steps_taken, tracked
from tests.processes import background, descendant, kill_family, wait_until, wait_until_gone
from tests.tune.nodes import Cluster

DRAWN = "[search]\nx = { uniform = [0, 1] }\n"
RUNTIME_ENV = Path(__file__).parents[2] / "cluster/runtime-env.yaml"
PRIVATE_MOUNTS = ["unshare", "--mount", "--map-root-user", "sh", "-c"]


@pytest.fixture(scope="module")
def cluster(s3_server):
    """A head that runs no trials, and one node with a GPU that is only logical."""
    with Cluster(s3_server.variables) as cluster:
        cluster.head = cluster.start_head()
        cluster.add_node(cpus=2, gpus=1)
        yield cluster


def submit(cluster, *arguments):
    shipped = yaml.safe_load(RUNTIME_ENV.read_text())
    variables = json.dumps({"env_vars": shipped["env_vars"]})
    return cluster.job("submit", "--working-dir", ".", "--runtime-env-json", variables, *arguments)


def nodes_used(out):
    return len(set(load(out).table()["node"].to_pylist()))


def packed_workers():
    rows = load("runs/toy").table().to_pylist() if steps_taken() else []
    return {int(row["pid"]) for row in rows if row["gpus"] < 1}


def family_of_driver(cluster):
    driver = descendant(cluster.head, lambda words: words[1:4] == ["-m", "parfocal", "run"])
    return [driver, *driver.children(recursive=True)]


def test_a_job_survives_a_stop_a_lost_node_and_a_killed_driver(
    cluster, write_space, s3, mlflow_server, tmp_path_factory
):
    data = tmp_path_factory.mktemp("head") / "data.txt"
    data.write_text("7")
    path = write_space(DRAWN + "[fixed]\npause = 0.5\n[resources]\ngpus = 0", trials=45)
    out, uri = str(s3.folder), mlflow_server.url
    search = ["--", "python", "-m", "parfocal", "run", path, "--set", f"data={data}"]
    search += ["--out", out, "--tracking", uri]

    def go_on(steps):
        enough = steps_taken(out) + steps
        wait_until(lambda: steps_taken(out) >= enough)

    submit(cluster, "--no-wait", "--submission-id", "first", *search)
    go_on(3)
    family = family_of_driver(cluster)
    cluster.job("stop", "first")
    wait_until_gone(family)
    assert f"To go on: parfocal run {path}" in cluster.job("logs", "first").stdout
    _, parent, children = tracked("toy", uri)
    assert "RUNNING" not in {run.info.status for run in (parent, *children)}

    Path("another.txt").touch()  # So the next job has another working folder.
    node = cluster.add_node(cpus=1)
    submit(cluster, "--no-wait", *search)
    wait_until(lambda: nodes_used(out) == 2)
    kill_family(node)
    mlflow_server.fail_for(5)
    go_on(8)
    driver, *others = family_of_driver(cluster)
    driver.kill()
    wait_until_gone(others)
    assert load(out).state != "finished"

    last = submit(cluster, *search)
    assert last.returncode == 0, last.stdout
    results = load(out)
    assert_whole(results, uri)
    assert set(results.table()["data"].to_pylist()) == {7}
    client, _, children = tracked("toy", uri)
    winner = children[results.best.trial].info
    assert winner.artifact_uri.startswith("s3://")
    assert [file.path for file in client.list_artifacts(winner.run_id, "best")] == [
        "best/model.txt"
    ]


def test_a_job_whose_results_would_vanish_is_refused(cluster, write_space):
    run = f"python -m parfocal run {write_space()}"
    logs = submit(cluster, "--", "sh", "-c", f"{run}; {run} --out s3://bucket/out").stdout
    assert "runs/toy is in the job's working folder, which Ray deletes. Give --out" in logs
    assert "mlflow.db is in the job's working folder, which Ray deletes. Give --tracking" in logs


def test_trials_share_a_gpu_and_one_that_runs_out_of_memory_gets_more(
    cluster, write_space, parfocal
):
    grid = "fault = { grid = ['none', 'greedy'] }\n[scheduler]\ngrace = 3"
    done = parfocal("run", write_space(DRAWN + grid, trials=3), env=cluster.env)
    assert done.returncode == 0, done.stderr
    results = load("runs/toy")
    assert_whole(results)
    shares = {(row["trial"], row["step"]): row["gpus"] for row in results.table().to_pylist()}
    assert (shares[0, 1], shares[1, 1], shares[1, 2]) == (1, 1 / 16, 1 / 2)


def test_unusable_gpu_stops_search_and_fails_no_trial(cluster, write_space, parfocal):
    if torch.cuda.is_available():
        pytest.skip("the logical GPU is a real one here")
    Path("train.py").write_text("def train(config):\n    yield {'loss': 1}")
    done = parfocal("run", write_space(trainable="'train.py:train'"), env=cluster.env)
    assert done.returncode == 1
    assert "A trial was granted a GPU, and torch" in done.stderr
    assert [(trial.steps, trial.error) for trial in load("runs/toy").trials] == [(0, None)]


def test_job_succeeds_when_its_working_directory_is_replaced(
    cluster, write_space, tmp_path_factory
):
    Path("train.py").write_text(
        "import os, shutil\n"
        "def train(config):\n"
        "    here = os.path.dirname(__file__)\n"
        "    os.rename(here, here + '.old')\n"
        "    shutil.copytree(here + '.old', here)\n"
        "    shutil.rmtree(here + '.old')\n"
        "    yield {'loss': config['x'] + len(open('toy.toml').read()) * 0}"
    )
    tables = "[search]\nx = { grid = [2, 1] }\n[resources]\ngpus = 0\ncpus = 2"
    path = write_space(tables, trainable="'train.py:train'", steps=1)
    shared = tmp_path_factory.mktemp("shared")
    options = ["--out", shared / "out", "--tracking", f"sqlite:///{shared}/mlflow.db"]
    job = submit(cluster, "--", "python", "-m", "parfocal", "run", path, *options)
    assert job.returncode == 0, job.stdout
    assert [trial.value for trial in load(shared / "out").trials] == [2, 1]


def test_the_first_trials_come_first_beside_another_job(cluster, write_space, parfocal):
    holds_a_cpu = (
        "import ray, sys; ray.init(); held = ray.util.placement_group([{'CPU': 1}]); "
        "held.wait(); open('held', 'w'); sys.stdin.read()"
    )
    path = write_space(DRAWN + "[resources]\ngpus = 0", trials=9)
    with background(sys.executable, "-c", holds_a_cpu, env=cluster.env, stdin=subprocess.PIPE):
        wait_until(Path("held").exists)
        done = parfocal("run", path, env=cluster.env)
    assert done.returncode == 0, done.stderr
    results = load("runs/toy")
    assert_whole(results)
    assert len(set(results.table()["pid"].to_pylist())) == 1
    began = [trial.steps[0].time for trial in read_history(open_folder("runs/toy")).trials]
    assert max(began[:2]) < min(began[2:])


def test_what_no_node_has_is_refused(cluster, write_space, parfocal):
    done = parfocal("run", write_space("[resources]\ncpus = 3"), env=cluster.env)
    assert done.returncode == 2
    assert "cpus is 3. No suitable node has more than 2," in done.stderr
    assert not list(Path("runs/toy/journal").glob("*.jsonl"))


def test_a_folder_that_a_node_does_not_share_is_refused(cluster, write_space, parfocal, tmp_path):
    if subprocess.run([*PRIVATE_MOUNTS, "true"]).returncode:
        pytest.skip("no private mounts here")
    hide = [*PRIVATE_MOUNTS, f'mount -t tmpfs none {shlex.quote(str(tmp_path))} && exec "$@"', "sh"]
    node = cluster.add_node(cpus=1, wrapper=hide)
    done = parfocal("run", write_space(), env=cluster.env)
    kill_family(node)
    assert done.returncode == 2
    assert "is not the folder that the driver sees. Give --out s3://" in done.stderr


def test_the_autoscaler_grows_the_cluster_from_no_gpu_workers(write_space, parfocal, tmp_path):
    head = "f" * 51 + "00000"
    gpu = {"CPU": 1, "GPU": 1, "object_store_memory": 10**8}
    with Cluster({}) as cluster:
        # Ray's own provider for tests, which starts nodes on this machine.
        name = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
        provider = {"type": "external", "module": name, "gcs_address": cluster.env["RAY_ADDRESS"]}
        provider |= dict.fromkeys(
            ["use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"], True
        )
        config = {
            "cluster_name": "test",
            "max_workers": 2,
            "provider": provider,
            "head_node_type": "ray.head.default",
            "available_node_types": {
                "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
                "gpu": {"resources": gpu, "node_config": {}, "min_workers": 0, "max_workers": 2},
            },
        }
        stages = "initialization", "setup", "head_setup", "worker_setup"
        config |= {f"{s}_commands": [] for s in (*stages, "head_start_ray", "worker_start_ray")}
        config |= {"file_mounts": {}, "cluster_synced_files": []}
        Path("scaling.json").write_text(json.dumps(config))
        cluster.start_head(
            "--include-dashboard=false",
            f"--autoscaling-config={tmp_path}/scaling.json",
            AUTOSCALER_UPDATE_INTERVAL_S="1",
            RAY_FAKE_CLUSTER="1",
            RAY_enable_autoscaler_v2="1",
            RAY_CLOUD_INSTANCE_ID=head,
            RAY_OVERRIDE_NODE_ID_FOR_TESTING=head,
        )
        refused = parfocal("run", write_space("[resources]\ngpus = 2"), env=cluster.env)
        path = write_space(DRAWN + "[fixed]\npause = 0.3", trials=1000)
        with background(sys.executable, "-m", "parfocal", "run", path, env=cluster.env) as search:
            wait_until(lambda: len(packed_workers()) == 2)
            # The search now asks in vain for more. Its own trials must get what becomes free.
            for worker in packed_workers():
                os.kill(worker, signal.SIGKILL)
            wait_until(lambda: len(packed_workers()) == 4, seconds=90)
            search.terminate()
            assert search.wait(60) == 130
    assert refused.returncode == 2
    assert "gpus is 2" in refused.stderr
    assert min(load("runs/toy").table()["gpus"].to_pylist()) > 0
