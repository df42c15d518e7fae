"""Ordinary training code, and faults of its processes, on real Ray workers."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from mlflow import MlflowClient

from parfocal import load
from tests.invariants import steps_taken
from tests.processes import background, wait_until, wait_until_gone

ONE_WORKER = f"[resources]\ncpus = {psutil.cpu_count()}\n"


def assert_values(done, expected):
    assert done.returncode == 0, done.stderr
    assert [trial.value for trial in load("runs/toy").trials] == expected, done.stdout


def test_child_processes_and_new_workers_run_code_from_search_start(write_search, parfocal):
    source = """
        import concurrent.futures, multiprocessing, os, pathlib, torch
        VALUE = 1
        class Data(torch.utils.data.Dataset):
            def __len__(self): return 4
            def __getitem__(self, index): return VALUE
        class Network(torch.nn.Linear): ...
        def get_value(): return VALUE
        def train(config):
            file = pathlib.Path(__file__)
            if "VALUE = 1\\n" in file.read_text():
                file.write_text(file.read_text().replace("VALUE = 1\\n", "VALUE = 100\\n"))
                pathlib.Path(__file__).with_name("helper.py").unlink()
                os._exit(1)
            import helper
            assert os.environ["CUDA_VISIBLE_DEVICES"] == ""
            multiprocessing.set_start_method(["forkserver", "spawn"][config["x"]])
            with concurrent.futures.ProcessPoolExecutor(1) as pool:
                total = pool.submit(get_value).result() + helper.VALUE
            total += sum(torch.utils.data.DataLoader(Data(), num_workers=1))
            torch.save(Network(1, 1), "model.pt")
            yield {"loss": total}
    """
    Path("helper.py").write_text("VALUE = 10")
    assert_values(parfocal("run", write_search(source, ONE_WORKER + "gpus = 0")), [15, 15])
    assert {trial.device for trial in load("runs/toy").trials} == {"cpu"}
    code = "import torch; torch.load('runs/toy/trials/trial-1/model.pt', weights_only=False)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_child_processes_end_with_their_trial(write_search, parfocal):
    source = """
        import os, pathlib, psutil, subprocess
        PIDS = pathlib.Path(__file__).with_name("pids")
        def train(config):
            pids = map(int, PIDS.read_text().split())
            processes = [psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)]
            alive_count = sum(process.status() != "zombie" for process in processes)
            subprocess.run(f"setsid sleep 600 & echo $! >> {PIDS}", shell=True)
            yield {"loss": config["x"] + 100 * alive_count}
            yield {}
    """
    Path("pids").touch()
    done = parfocal("run", write_search(source, ONE_WORKER, x=range(3), steps=2))
    assert_values(done, [0, 1, 2])
    pids = map(int, Path("pids").read_text().split())
    wait_until_gone([psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)])


def test_absolute_path_kept_in_module_is_private_to_each_trial(write_search, parfocal):
    source = """
        import pathlib
        class Paths:
            CHECKPOINT = pathlib.Path("model.txt").absolute()
        def train(config):
            with Paths.CHECKPOINT.open("a") as file:
                file.write(str(config["x"]))
            yield {"loss": int(Paths.CHECKPOINT.read_text())}
    """
    assert_values(parfocal("run", write_search(source, ONE_WORKER, x=[1, 2])), [1, 2])


def test_signal_to_process_group_stops_search_and_cleans_up(write_search):
    source = """
        import time
        def train(config):
            print(config["api_key"], flush=True)
            yield {"loss": 1}
            time.sleep(1000)
    """
    path = write_search(source, "[fixed]\napi_key = 'hunter2'", x=[0])
    log = Path("runs/toy/logs/trial-0.log")
    with background(sys.executable, "-m", "parfocal", "run", path, process_group=0) as driver:
        wait_until(lambda: log.exists() and log.read_text())
        os.killpg(driver.pid, signal.SIGTERM)
        assert driver.wait(30) == 130
    wait_until(lambda: log.read_text().startswith("*******\n"), 30)
    assert not any(map(Path.is_symlink, Path("runs").rglob("*")))


def test_out_of_memory_fails_trial_only_on_new_worker(write_search, parfocal):
    source = """
        leaked = []
        def train(config):
            leaked.append(config)
            if len(leaked) > 2 or config["x"] == 4:
                bytearray(2**60)
            yield {"loss": config["x"]}
    """
    done = parfocal("run", write_search(source, ONE_WORKER, x=range(6)))
    assert_values(done, [0, 1, 2, 3, None, 5])
    assert load("runs/toy").trials[4].error == "MemoryError"


def test_crashed_trial_log_reaches_s3_without_secrets(write_search, parfocal, s3):
    source = """
        import ctypes
        def train(config):
            print("last words", config["api_key"], flush=True)
            ctypes.string_at(0)
            yield
    """
    path = write_search(source, "[fixed]\napi_key = 'hunter2'", x=[0])
    assert parfocal("run", path, "--out", s3.folder).returncode == 1
    wait_until(lambda: s3.folder.read("logs/trial-0.log").count(b"last words *******\n") == 3, 30)


def test_own_mlflow_calls_land_under_trial_run(write_search, parfocal):
    source = """
        import mlflow
        mlflow.set_experiment("mine")
        class Model:
            import dataclasses
            @dataclasses.dataclass
            class Config:
                x: int = 0
            def __init__(self, config, **_):
                self.x, self.step_count = config.x, 0
                mlflow.log_param("x", f"own {self.x}")
                mlflow.log_params({"api_key": "hunter2"})
            def step(self):
                self.step_count += 1
                mlflow.log_metric("loss", 10 * self.x, step=self.step_count)
                if self.step_count == 1:
                    with mlflow.start_run(nested=True):
                        mlflow.log_param("fold", self.x)
                return {"loss": self.x}
            def state_dict(self): return {"step_count": self.step_count}
            def load_state_dict(self, state): self.step_count = state["step_count"]
    """
    path = write_search(source, x=range(4), name="Model", steps=3)
    uri = f"sqlite:///{Path('store/other.db').resolve()}"
    assert_values(parfocal("run", path, "--tracking", uri), [0, 1, 2, 3])
    assert not Path("mlflow.db").exists()

    client = MlflowClient(uri)
    runs = client.search_runs([e.experiment_id for e in client.search_experiments()])
    assert {run.info.status for run in runs} == {"FINISHED"}

    def get_only_child(parent):
        (child,) = (r for r in runs if r.data.tags.get("mlflow.parentRunId") == parent.info.run_id)
        return child

    for trial in load("runs/toy").trials:
        (run,) = (r for r in runs if r.data.tags.get("parfocal.trial") == str(trial.trial))
        own_run = get_only_child(run)
        assert own_run.data.params == {"x": f"own {trial.trial}", "api_key": "***api_key"}
        assert len(client.get_metric_history(own_run.info.run_id, "loss")) == trial.steps
        assert get_only_child(own_run).data.params == {"fold": str(trial.trial)}


@pytest.mark.parametrize("name", ["raylet", "gcs_server"])
def test_dead_ray_process_stops_search_with_cause(write_space, name):
    path = write_space("[fixed]\npause = 0.5", steps=1000)
    command = sys.executable, "-m", "parfocal", "run", path
    with background(*command, stderr=subprocess.PIPE, text=True) as driver:
        wait_until(steps_taken)
        family = driver.children(recursive=True)
        next(child for child in driver.children() if child.name() == name).kill()
        errors = driver.communicate(timeout=45)[1]
    assert driver.returncode == 1
    assert f"Ray's {name} died" in errors
    assert "Traceback" not in errors
    assert load("runs/toy").trials[0].error is None
    wait_until_gone(family)


def test_ray_start_failure_is_one_line(write_space):
    code = (
        "import sys, ray._private.services as services, parfocal.cli\n"
        "def time_out(*_): raise Exception('The current node timed out during startup.')\n"
        "services.get_node = time_out\n"
        "sys.exit(parfocal.cli.main())"
    )
    command = [sys.executable, "-c", code, "run", write_space()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert done.stderr.splitlines()[1].startswith("Ray did not start: Exception: The current node")
    assert len(done.stderr.splitlines()) == 2
    assert not {"runs", "mlflow.db", "mlruns"} & {file.name for file in Path().iterdir()}
