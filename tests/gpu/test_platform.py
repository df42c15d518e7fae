"""Whole searches on a real GPU, with Ray and MLflow. Run them with `make gpu-check`."""

import os
from pathlib import Path

import pytest
import torch

from parfocal import load
from parfocal.journal import Reader
from parfocal.records import Halted, Retrained, Sized
from parfocal.storage import open_folder
from tests.invariants import tracked

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device"),
]

CNN = """
    import dataclasses, torch
    from torch import nn
    class Model:
        @dataclasses.dataclass
        class Config:
            x: int = 0
        def __init__(self, config, *, seed, device, steps):
            self.x, self.step_count = config.x, 0
            self.images = torch.randn(256, 3, 32, 32, device=device)
            self.labels = (self.images[:, 0].mean((1, 2)) > 0).long()
            layers = nn.Conv2d(3, 16, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
            self.network = nn.Sequential(*layers, nn.Linear(16, 2)).to(device)
            self.optimizer = torch.optim.Adam(self.network.parameters(), 0.1 / (1 + config.x))
        def step(self):
            self.step_count += 1
            if self.x == 5:  # More than the smallest share of the GPU.
                size = torch.cuda.get_device_properties().total_memory // 12
                torch.empty(size, dtype=torch.uint8, device="cuda")
            for _ in range(20):
                loss = nn.functional.cross_entropy(self.network(self.images), self.labels)
                self.optimizer.zero_grad()
                loss.backward()
                self.optimizer.step()
            return {"loss": loss, "step_count": self.step_count, "is_cuda": loss.is_cuda}
        def state_dict(self):
            return [self.step_count, self.network.state_dict(), self.optimizer.state_dict()]
        def load_state_dict(self, state):
            self.step_count = state[0]
            self.network.load_state_dict(state[1])
            self.optimizer.load_state_dict(state[2])
"""


def run_search(parfocal, *arguments, **options):
    done = parfocal("run", *arguments, "--out", "out", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "MLflow is behind" not in done.stderr
    return load("out")


def test_cnn_is_packed_paused_and_retried_with_larger_share(write_search, parfocal):
    results = run_search(parfocal, write_search(CNN, x=range(9), name="Model", steps=9))
    assert {trial.state for trial in results.trials} == {"finished", "cut"}
    assert all(row["is_cuda"] for row in results.table().to_pylist())
    assert results.table()["step_count"].to_pylist() == results.table()["step"].to_pylist()
    records = list(Reader(open_folder("out")).read())
    assert not any(isinstance(record, Retrained) for record in records)
    assert {record.trial for record in records if isinstance(record, Halted)} == {5}
    assert min(record.share for record in records if isinstance(record, Sized)) < 1 / 8
    expected_device = f"cuda ({torch.cuda.get_device_name()})"
    assert {run.data.tags["parfocal.device"] for run in tracked()[2]} == {expected_device}


def test_broken_cuda_context_fails_only_its_trial(write_search, parfocal):
    source = """
        import torch
        def train(config):
            values = torch.arange(3.0, device="cuda")
            yield {"loss": values[torch.tensor([config["x"]], device="cuda")].item()}
    """
    results = run_search(parfocal, write_search(source, "[resources]\ngpus = 1", x=[0, 9, 1, 2]))
    assert [trial.value for trial in results.trials] == [0, None, 1, 2]


def test_zero_gpus_hides_device(write_search, parfocal):
    source = "import torch\ndef train(config):\n    yield {'loss': torch.cuda.device_count()}"
    assert run_search(parfocal, write_search(source, "[resources]\ngpus = 0")).best.value == 0


def test_unusable_gpu_stops_search(write_search, parfocal):
    source = """
        import os
        os.environ["CUDA_VISIBLE_DEVICES"] = "99" if "PARFOCAL_TRIAL" in os.environ else "0"
        def train(config):
            yield {"loss": 1}
    """
    done = parfocal("run", write_search(source), env=os.environ)
    assert done.returncode == 1
    assert "A trial was granted a GPU" in done.stderr


@pytest.mark.usefixtures("write_space")
@pytest.mark.parametrize(
    ("arguments", "max_error"),
    [
        (["lens_grid"], 0.05),
        (["marker_lrs", "--trials", 4, "--steps", 3], 0.05),
        (["nvpo", "--trials", 3, "--steps", 4, "--set", "scenes=400"], 2),
    ],
    ids=["lens", "marker", "nvpo"],
)
def test_shipped_search_runs_on_gpu(parfocal, arguments, max_error):
    results = run_search(parfocal, *arguments)
    assert [trial.error for trial in results.trials if trial.state == "failed"] == []
    assert all(trial.device.startswith("cuda") for trial in results.trials)
    assert results.best.value < max_error
    assert list(Path("out/best").glob("*.safetensors"))
