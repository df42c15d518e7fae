"""What training costs: an update of recipe `paper` beside plain Kornia, and `fast` beside `paper`.

Usage: python -m benchmarks.marker_training [SECONDS], where `paper` trains for SECONDS of CPU time
on one thread (300). With 0, only the updates are timed.
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Literal

import timm
import torch
from kornia import augmentation
from torch import nn
from torch.nn import functional as F

from benchmarks.marker_accuracy import SEED, rms
from benchmarks.marker_renderers import RENDERERS
from trainables.marker.config import MarkerConfig
from trainables.marker.networks import BACKBONE
from trainables.marker.recipes import RECIPES, PaperRecipe

CPU = torch.device("cpu")


def plain_update() -> Callable[[], object]:
    """The same update as one would first write it, from Kornia's augmentations and stock torch."""
    logits, backbone = nn.Parameter(torch.rand(1, 3, 21, 21)), timm.create_model(BACKBONE, True)
    head = nn.Sequential(nn.Linear(1000, 386), nn.ReLU(), nn.Linear(386, 3))
    groups = (backbone.parameters(), 5.677e-5), (head.parameters(), 2.29e-5), ([logits], 3.81e-3)
    adam = torch.optim.Adam([{"params": params, "lr": lr} for params, lr in groups])
    motion = augmentation.RandomMotionBlur(3, 180.0, 0.0, "circular", p=0.2)
    affine = augmentation.RandomAffine(
        180.0,
        (0.05, 0.05),
        (0.95, 1.05),
        torch.tensor([-2.0, 2, -2, 2]),
        align_corners=True,
        p=1,
        padding_mode=2,
    )
    noise = augmentation.RandomGaussianNoise(0, 0.1, p=1)

    def update() -> None:
        board = F.interpolate(logits.sigmoid().repeat(1, 1, 3, 3), 105, mode="bilinear")
        gain, level = 0.1 * (2 * torch.rand(2, 50, 3, 1, 1) - 1)
        views = noise(affine(motion(board.repeat(50, 1, 1, 1)) * (1 + gain) + level))
        assert affine.transform_matrix is not None
        keypoints = affine.transform_matrix[:, :2] @ torch.tensor([52.0, 52, 1])
        outputs = head(backbone(views)).sigmoid()
        xy, sigma = 105 * outputs[:, :2] - 0.5, 52.5 * outputs[:, 2]
        loss = ((xy - keypoints).square().sum(1) / (2 * sigma**2) + 2 * sigma.log()).mean()
        adam.zero_grad()
        loss.backward()
        adam.step()

    return update


def compare_updates() -> None:
    ours = PaperRecipe(MarkerConfig(recipe="paper"), 0, CPU, 1).update
    plain = plain_update()
    rounds = [(_seconds(ours), _seconds(plain)) for _ in range(25)][5:]
    fused, stock = map(statistics.median, zip(*rounds, strict=True))
    print(f"paper update: {1e3 * fused:.0f} ms, plain {1e3 * stock:.0f} ms: {stock / fused:.2f}×")


def train(
    recipe: Literal["fast", "paper"], seconds: float, updates: int
) -> tuple[float, dict[str, tuple[float, float]]]:
    """CPU seconds, set-up included, and by renderer the RMS of `locate` and of the network."""
    began = time.process_time()
    learner = RECIPES[recipe](MarkerConfig(recipe=recipe), 0, CPU, updates)
    for _ in range(updates):
        learner.update()
        if time.process_time() - began > seconds:
            break
    spent, marker, errors = time.process_time() - began, learner.marker(), {}
    for name in ("paper", "validation"):
        patches, truth = RENDERERS[name](marker.tile, 200, SEED, 1)
        guess = marker.guess(torch.from_numpy(patches)).xy.numpy()
        errors[name] = rms(marker.locate(patches)[0], truth), rms(guess, truth)
    return spent, errors


def race(seconds: float) -> None:
    spent, goal = train("paper", seconds, 10**9)
    print(f"paper after {spent:.0f} s:", {name: round(e[0], 3) for name, e in goal.items()})
    for updates in (25, 50, 100, 200, 400, 800):
        taken, errors = train("fast", seconds, updates)
        reached = all(errors[name][0] <= goal[name][0] for name in goal)
        shown = {name: f"{e[0]:.3f} (network alone {e[1]:.3f})" for name, e in errors.items()}
        print(f"fast after {taken:.1f} s:", shown, f"{spent / taken:.0f}× less" if reached else "")


def _seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


if __name__ == "__main__":
    torch.set_num_threads(1)
    compare_updates()
    if budget := float(sys.argv[1]) if sys.argv[1:] else 300:
        race(budget)
