import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from parfocal.testing import check_trainable
from trainables.nvpo import NvpoTrainable, batches, load_detector
from trainables.nvpo.config import NvpoConfig
from trainables.nvpo.data.rendered import RenderedScenes

CPU = torch.device("cpu")
FAST = NvpoConfig(width=8, iterations=2, batch=2, updates=2, scenes=6, validation=2, size=64)
PAPER = replace(FAST, recipe="paper", width=4, rotations=4, size=32)


def train(config, steps=1):
    trainable = NvpoTrainable(config, seed=0, device=CPU, steps=steps)
    return trainable, [trainable.step() for _ in range(steps)]


@pytest.mark.parametrize("config", [FAST, PAPER], ids=["fast", "paper"])
def test_a_restored_run_equals_an_unbroken_one(config):
    check_trainable(NvpoTrainable, config, steps=3)


def test_repeats_differ_under_one_seed():
    assert train(FAST)[1] != train(replace(FAST, repeat=1))[1]


def test_workers_and_a_full_cache_change_nothing(monkeypatch):
    expected = train(FAST, steps=3)[1]
    monkeypatch.setattr(batches, "_KEPT_BYTES", 40_000)
    assert train(replace(FAST, workers=1), steps=3)[1] == expected


def test_the_optimizer_and_the_proposals_learn():
    config = NvpoConfig(width=8, iterations=3, batch=4, updates=200, scenes=80, validation=20)
    scores = train(config)[1][-1]
    assert scores["median"] < 1.5
    assert scores["recall"] > 0.7


@pytest.mark.parametrize("config", [FAST, PAPER], ids=["fast", "paper"])
def test_any_winner_exports_a_detector_its_scores_and_its_pictures(config, tmp_path):
    train(replace(config, variant="no_shared_weights"))[0].export(tmp_path)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert {path.name for path in tmp_path.glob("*.png")} == {"accuracy.png", "iterations.png"}

    detector, errors = load_detector(tmp_path), []
    for scene in RenderedScenes("test", 2, config.size):
        found, _ = detector.detect(scene.image, scene.camera, count=3, polish=False)
        errors += np.degrees(np.arccos(np.abs(scene.directions @ found.T).max(1))).tolist()
    assert metrics["test_unpolished_median"] == pytest.approx(np.median(errors), abs=0.01)
    assert detector.detect(scene.image, scene.camera, iterations=5)[0].shape == (6, 3)


@pytest.mark.parametrize(
    "setting", [{"gamma": 1}, {"cap": 0}, {"lr": float("nan")}, {"iterations": 0}, {"size": 10**5}]
)
def test_a_setting_out_of_range_is_named(setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} must be"):
        NvpoConfig(**setting)
