"""The command as users run it, on real Ray and a real MLflow store."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import psutil
import pytest

from parfocal import load
from tests.invariants import assert_whole, steps_taken, tracked
from tests.processes import descendant, wait_until, wait_until_gone
from tests.toy import loss

DRAWN = "[search]\nx = { uniform = [0, 1] }\n"
ROOT = Path(__file__).parents[2]


def test_a_search_with_every_kind_of_trial(write_space, parfocal):
    faults = ["none", "raise", "nan", "meddle", "crash once"]
    path = write_space(f"{DRAWN}fault = {{ grid = {faults} }}\n[scheduler]\ngrace = 3", trials=15)
    done = parfocal("run", path, "--json")
    assert done.returncode == 0, done.stderr
    document, results = json.loads(done.stdout), load("runs/toy")
    assert document == json.loads(parfocal("show", "runs/toy", "--json").stdout)
    assert document["best"]["value"] == loss(document["best"]["config"]["x"], 9)
    states = Counter(trial["state"] for trial in document["trials"])
    assert (states["failed"], states["diverged"], states["cut"] + states["finished"]) == (3, 3, 9)

    *progress, report, hint = done.stderr.splitlines()
    assert all(line.startswith("Starting") or "/15 trials" in line for line in progress)
    assert report == "The report: runs/toy/report.html"
    assert hint == "Compare the trials: parfocal ui"
    assert Path("runs/toy/logs/trial-1.log").read_text().count("the toy broke\n") == 1

    rows = results.table().to_pylist()
    assert {row["threads"] for row in rows} == {1}
    assert len({row["pid"] for row in rows}) <= psutil.cpu_count() + 2
    assert not any(row["meddled"] for row in rows if row["config.fault"] != "meddle")

    assert_whole(results)
    client, parent, children = tracked()
    assert (parent.info.status, parent.data.params["seed"]) == ("FINISHED", "0")
    assert {"parfocal.version.parfocal", "parfocal.source_sha256"} < parent.data.tags.keys()
    for run, folder, files in [
        (parent, None, ["report.html", "results.parquet", "toy.toml"]),
        (children[1], None, ["traceback.txt"]),
        (children[results.best.trial], "best", ["best/model.txt"]),
    ]:
        assert [file.path for file in client.list_artifacts(run.info.run_id, folder)] == files


def test_the_same_command_goes_on_after_ctrl_c_and_after_a_kill(write_space, parfocal):
    path = write_space(DRAWN + "[fixed]\npause = 0.15", trials=30)
    for ending, status in [(signal.SIGINT, 130), (signal.SIGKILL, -9)]:
        enough = steps_taken() + 6
        driver = psutil.Popen([sys.executable, "-m", "parfocal", "run", path])
        wait_until(lambda: steps_taken() >= enough)  # noqa: B023
        family = driver.children(recursive=True)
        driver.send_signal(ending)
        assert driver.wait(60) == status
        wait_until_gone(family)
        assert load("runs/toy").state == "interrupted"
    _, parent, children = tracked()
    assert "RUNNING" not in {run.info.status for run in (parent, *children)}

    assert parfocal("run", path).returncode == 0
    results = load("runs/toy")
    assert (results.state, len(results.trials)) == ("finished", 30)
    assert_whole(results)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_while_ray_starts_leaves_nothing_behind(write_space, ending):
    command = [sys.executable, "-m", "parfocal", "run", write_space(DRAWN, trials=3)]
    driver = psutil.Popen(command, stderr=subprocess.PIPE, text=True)
    wait_until(lambda: descendant(driver, lambda words: "gcs_server" in "".join(words[:1])))
    family = driver.children(recursive=True)
    driver.send_signal(ending)
    assert driver.communicate(timeout=60)[1].endswith("To go on: parfocal run toy.toml\n")
    assert driver.returncode == 130
    wait_until_gone(family)
    assert steps_taken() == 0


def test_a_trial_that_crashes_or_hangs_fails_alone_and_mlflow_catches_up(write_space, parfocal):
    grid = "[search]\nfault = { grid = ['crash', 'drained once', 'hang'] }\n"
    path = write_space(grid + "[scheduler]\ngrace = 9\n[resources]\nstep_timeout = '8s'")
    done = parfocal("run", path, "--tracking", "http://me:secret@127.0.0.1:9")
    assert done.returncode == 0, done.stderr
    assert "Trial 0 failed: its process died 3 times" in done.stdout
    assert "Trial 2 failed: it hung for 8 s" in done.stdout
    crashed, drained, _ = load("runs/toy").trials
    assert crashed.traceback.count("worker process has died") == 1
    assert drained.state == "finished"
    assert "MLflow is behind" in done.stderr
    assert "secret" not in done.stdout + done.stderr
    again = parfocal("run", path)
    assert "Starting" not in again.stderr
    assert_whole(load("runs/toy"))


def test_a_step_that_outlasts_the_budget_is_broken_off(write_space, parfocal):
    done = parfocal("run", write_space("[fixed]\npause = 1000"), "--budget", "10s")
    assert done.returncode == 1
    assert "The budget ended before any trial had a score" in done.stderr


def test_a_gpu_that_is_not_there_is_refused(write_space, parfocal):
    done = parfocal("run", write_space("[resources]\ngpus = 64"))
    assert done.returncode == 2
    assert "[resources] gpus is 64" in done.stderr


def test_a_cluster_that_is_not_there_is_refused(write_space, parfocal):
    done = parfocal("run", write_space(), env=os.environ | {"RAY_ADDRESS": "127.0.0.1:9"})
    assert done.returncode == 2
    assert "The cluster at 127.0.0.1:9 cannot be joined" in done.stderr


@pytest.mark.usefixtures("write_space")
def test_the_lens_script_works_from_any_folder():
    from trainables.lens import load_lens

    options = ["--set", "depth=2", "--set", "glass=0", "--trials", "2", "--steps", "1"]
    script = psutil.Popen([sys.executable, ROOT / "search/lens_grid.py", *options, "--out", "out"])
    assert script.wait(300) == 0
    assert load_lens("out/best").project([0, 0, 1]) == pytest.approx([511.5, 511.5], abs=0.01)
    assert [run.data.params["width"] for run in tracked("lens_grid")[2]] == ["128", "256"]


def test_a_slow_mlflow_is_left_to_the_next_run(write_space, parfocal, mlflow_server, s3):
    path = write_space(DRAWN, trials=12).rename("slow.toml")
    mlflow_server.delay = 1
    done = parfocal("run", path, "--tracking", mlflow_server.url)
    mlflow_server.delay = 0
    assert done.returncode == 0
    assert "MLflow is behind" in done.stderr
    assert parfocal("run", path, "--tracking", mlflow_server.url).returncode == 0
    assert_whole(load("runs/slow"), mlflow_server.url)


def test_a_full_disk_stops_the_search_and_blames_no_trial(write_space):
    private = ["unshare", "--mount", "--map-root-user", "sh", "-c"]
    if subprocess.run([*private, "true"]).returncode:
        pytest.skip("no private mounts here")
    path = write_space(DRAWN + "[fixed]\nfault = 'heavy'", trials=9)
    run = f"{sys.executable} -m parfocal run {path}"
    script = f"""
        mkdir runs && mount -t tmpfs -o size=1500k none runs
        {run}; echo "status $?"
        mount -o remount,size=50m runs && {run} && cp -r runs/toy kept
    """
    done = subprocess.run([*private, script], capture_output=True, text=True, timeout=300)
    assert "status 1" in done.stdout
    assert "No space left on device" in done.stderr
    assert "Traceback" not in done.stderr
    results = load("kept")
    assert {trial.state for trial in results.trials} == {"cut", "finished"}
    assert_whole(results)
