"""A user's trainable with a closed form, and a setting for each way of misbehaving."""

import math
import os
import random
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch

HERE = Path(__file__).parent

# The GPUs of the tests' clusters are only logical, and a worker would reject them.
if "TOY_EMULATES_GPU" in os.environ and (gpu := sys.modules.get("parfocal.worker.gpu")):
    gpu.acquire_device, gpu.peak_share = lambda _: torch.device("cpu"), lambda: 0


def loss(x, step):
    return (x - 0.3) ** 2 + 1 / step


class Toy:
    @dataclass(frozen=True, kw_only=True)
    class Config:
        x: float = 0.5
        n: int = 1
        name: str = "plain"
        flag: bool = False
        shape: tuple[int, ...] = (1,)
        data: Path | None = None
        pause: float = 0
        fault: Literal[
            "none", "raise", "nan", "gaps", "mute", "crash", "crash once", "meddle", "export",
            "hang", "greedy", "heavy", "drained once",
        ] = "none"  # fmt: skip

        def __post_init__(self):
            if self.n < 0:
                raise ValueError("n must be 0 or more.")

    def __init__(self, config, *, seed, device, steps):
        self.config, self.steps = config, 0

    def step(self):
        self.steps += 1
        fault = self.config.fault if self.steps == 2 else None
        os.write(1, b"noise from a trial\n")
        time.sleep(self.config.pause)
        metrics = {
            "loss": torch.tensor(loss(self.config.x, self.steps), dtype=torch.float64),
            "acc@1": np.float32(0.5),
            "draws": random.random() + np.random.rand() + torch.rand(()).item(),
            "meddled": (not torch.is_grad_enabled()) + ("MEDDLED" in os.environ),
            "threads": torch.get_num_threads(),
            "pid": os.getpid(),
            "note": "text is no metric",
        }
        if self.config.data:
            metrics["data"] = float(self.config.data.read_text())
        if "ray" in sys.modules and sys.modules["ray"].is_initialized():
            context = sys.modules["ray"].get_runtime_context()
            metrics["node"] = int(context.get_node_id()[-8:], 16)
            metrics["gpus"] = context.get_assigned_resources().get("GPU", 0)
        if fault == "greedy" and metrics["gpus"] < 0.5:
            raise torch.OutOfMemoryError("CUDA out of memory")
        if fault == "hang":
            time.sleep(1000)
        if fault == "raise":
            raise RuntimeError(f"the toy broke{self.config.name.removeprefix('plain')}")
        if fault == "crash" or (fault == "crash once" and not (HERE / "crashed").exists()):
            (HERE / "crashed").touch()
            os._exit(1)
        if fault == "drained once" and not (HERE / "drained").exists():
            (HERE / "drained").touch()
            signal.raise_signal(signal.SIGTERM)
        if fault == "meddle":
            torch.set_grad_enabled(False)
            torch.set_default_dtype(torch.float64)
            os.environ["MEDDLED"] = "1"
        if fault == "nan":
            metrics["loss"] = -math.inf
        if self.config.fault == "mute" or (self.config.fault == "gaps" and self.steps % 2):
            metrics["loss"] = None
        return metrics

    def state_dict(self):
        return {
            "steps": np.array(self.steps),
            "weights": torch.zeros(10**5 * (self.config.fault == "heavy")),
        }

    def load_state_dict(self, state):
        self.steps = int(state["steps"])

    def export(self, folder):
        if self.config.fault == "export":
            raise OSError("no room")
        (folder / "model.txt").write_text(f"{self.config.x} {self.steps}")
