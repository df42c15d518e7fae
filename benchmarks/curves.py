"""Recorded curves of this project's own: 1,000 random settings × 50 steps for each task.

python -m benchmarks.curves FOLDER

They differ from TaskSet's in data, optimizer and space, so that a policy which suits only those
shows it. The data sets come with scikit-learn.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import torch
from sklearn import datasets
from torch import Tensor

TRIALS, STEPS, _UPDATES, _WIDEST, _BATCH = 1000, 50, 8, 32, 32

Task = tuple[dict[str, np.ndarray], np.ndarray]
"""Each setting's (trials,) values, and the (trials, steps) losses."""


def networks(x: np.ndarray, y: np.ndarray, *, adam: bool, decay: bool, seed: int) -> Task:
    """Perceptrons with one hidden layer, all trained at once. With `decay`, the curves cross."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    settings = {
        "lr": 10 ** rng.uniform(-4.5, 0.5, TRIALS),
        "momentum": rng.uniform(0, 0.99, TRIALS),
        "weight_decay": 10 ** rng.uniform(-6, 0, TRIALS),
        "dropout": rng.uniform(0, 0.7, TRIALS),
        "init": 10 ** rng.uniform(-2, 1, TRIALS),
        "width": rng.integers(4, _WIDEST + 1, TRIALS),
    }
    lr, momentum, weight_decay, dropout, init, width = (
        torch.tensor(values, dtype=torch.float32)[:, None, None] for values in settings.values()
    )
    order = torch.from_numpy(rng.permutation(len(x)))
    inputs = torch.tensor((x - x.mean(0)) / (x.std(0) + 0.1 * x.std()), dtype=torch.float32)[order]
    inputs = torch.cat([inputs, torch.ones(len(x), 1)], 1)
    classify = y.dtype.kind == "i"
    wanted = torch.tensor(np.eye(y.max() + 1)[y] if classify else (y[:, None] - y.mean()) / y.std())
    wanted = wanted.float()[order]
    shapes = (inputs.shape[1], _WIDEST), (_WIDEST, wanted.shape[1])
    weights = [(init * torch.randn(TRIALS, *s) / s[0] ** 0.5).requires_grad_() for s in shapes]
    moments = [torch.zeros(2, *weight.shape) for weight in weights]

    def loss(rows: Tensor, dropout: Tensor) -> Tensor:
        kept = (torch.rand(TRIALS, 1, _WIDEST) >= dropout) * (torch.arange(_WIDEST) < width)
        out = (inputs[rows] @ weights[0]).relu() * (kept / (1 - dropout)) @ weights[1]
        each = -wanted[rows] * out.log_softmax(2) if classify else (out - wanted[rows]).square()
        return each.sum(2).mean(1)

    held_out, losses = torch.arange(len(x) // 4), []
    for update in range(STEPS * _UPDATES):
        rate = lr * (1 - decay * update / (STEPS * _UPDATES))
        batch = torch.randint(len(held_out), len(x), (_BATCH,))
        gradients = torch.autograd.grad(loss(batch, dropout).sum(), weights)
        with torch.no_grad():
            for weight, gradient, (mean, square) in zip(weights, gradients, moments, strict=True):
                gradient += weight_decay * weight
                mean.lerp_(gradient, 1 - momentum)
                square.lerp_(gradient.square(), max(0.01, 1 / (update + 1)))
                weight -= rate * (mean / (square.sqrt() + 1e-8) if adam else mean / (1 - momentum))
            if (update + 1) % _UPDATES == 0:
                losses.append(loss(held_out, 0 * dropout))
    return settings, torch.stack(losses, 1).numpy()


def slow_starters() -> Task:
    """Made-up curves on which the first steps mislead: the best settings learn slowly."""
    rng = np.random.default_rng(0)
    x = rng.random((5, TRIALS))
    floor = 2 * (x[0] - 0.3) ** 2 + (x[1] - x[2]) ** 2 + 0.5 * (x[3] - 0.8) ** 2
    curves = floor[:, None] + np.arange(2, STEPS + 2) ** -(0.5 + x[0, :, None]) * 2
    noise = 1 + 0.01 * rng.standard_normal(curves.shape)
    return {f"x{i}": values for i, values in enumerate(x)}, curves * noise


def _friedman() -> tuple[np.ndarray, np.ndarray]:
    return datasets.make_friedman1(1200, noise=0.5, random_state=0)


TASKS: dict[str, Callable[[], Task]] = {
    "digits_sgd": lambda: networks(
        *datasets.load_digits(return_X_y=True), adam=False, decay=False, seed=1
    ),
    "digits_adam_decay": lambda: networks(
        *datasets.load_digits(return_X_y=True), adam=True, decay=True, seed=2
    ),
    "friedman_adam": lambda: networks(*_friedman(), adam=True, decay=False, seed=3),
    "friedman_sgd_decay": lambda: networks(*_friedman(), adam=False, decay=True, seed=4),
    "slow_starters": slow_starters,
}


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    trial, step = np.indices((TRIALS, STEPS)).reshape(2, -1)
    for name, task in TASKS.items():
        settings, losses = task()
        columns = {"trial": trial, "step": step + 1, "valid_loss": losses.ravel()}
        columns |= {f"config.{setting}": values[trial] for setting, values in settings.items()}
        pyarrow.parquet.write_table(pa.table(columns), folder / f"{name}.parquet")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
