import gc
import os
import shutil
import subprocess
import sys
import textwrap
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

from tests.services import mlflow_server, s3, s3_server  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

HEAD = {"trainable": '"toy.py:Toy"', "metric": '"loss"', "mode": '"min"', "steps": 9}


@pytest.fixture(scope="session", autouse=True)
def torch_home(tmp_path_factory):
    """Keeps the scenes that tests render out of the user's cache."""
    with mock.patch.dict(os.environ, TORCH_HOME=str(tmp_path_factory.mktemp("torch"))):
        yield


@pytest.fixture
def write_space(tmp_path, monkeypatch):
    """Writes a space beside the toy, in a working folder of its own. None drops a key."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    shutil.copy(Path(__file__).with_name("toy.py"), tmp_path)

    def write(tables="", **keys):
        lines = [f"{key} = {value}" for key, value in (HEAD | keys).items() if value is not None]
        Path("toy.toml").write_text("\n".join([*lines, tables]))
        return Path("toy.toml")

    return write


@pytest.fixture
def write_search(write_space):
    """Writes `source` as train.py, and a space for its `train` with a grid over `x`."""

    def write(source, tables="", *, x=(0, 1), name="train", **keys):
        Path("train.py").write_text(textwrap.dedent(source))
        grid = f"[search]\nx = {{ grid = {list(x)} }}\n"
        return write_space(grid + tables, **{"trainable": f"'train.py:{name}'", "steps": 1} | keys)

    return write


@pytest.fixture
def parfocal():
    """Runs the command in a process of its own."""

    def command(*arguments, **options):
        line = [sys.executable, "-m", "parfocal", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, timeout=300, **options)

    return command


@pytest.fixture
def in_process(monkeypatch):
    """One worker in this process stands in for Ray, and nothing goes to MLflow."""
    from parfocal.worker.process import WorkerProcess

    def drive(driver, code, tick):
        with closing(WorkerProcess(code.sources)) as worker:
            while not driver.over:
                stint = driver.next_stint()
                with closing(worker.run_task(stint)) as reports:
                    while driver.report(stint, next(reports)):
                        pass
                tick()

    monkeypatch.setattr(
        "parfocal.tune.connect", contextmanager(lambda *args: (yield partial(drive, *args)))
    )
    follower = mock.Mock(**{"return_value.wait.return_value": None, "return_value.uri": ""})
    monkeypatch.setattr("parfocal.tracking.follower.Follower", follower)
    yield
    gc.unfreeze()
