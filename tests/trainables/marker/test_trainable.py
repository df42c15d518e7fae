import copy
import json

import numpy as np
import pytest
import torch
from huggingface_hub import constants, try_to_load_from_cache
from PIL import Image
from safetensors.torch import load_file, save_file

from parfocal.testing import check_trainable
from trainables.marker import MarkerTrainable, load_marker
from trainables.marker.config import MarkerConfig
from trainables.marker.cpu_layers import swap_slow_layers
from trainables.marker.networks import BACKBONE, MobileNet
from trainables.marker.recipes import FastRecipe, PaperRecipe

CPU = torch.device("cpu")
CHANCE = 5.25 * np.sqrt(2 / 3)
"""The RMS of always answering the centre."""


def test_fast_repeats_and_resumes():
    check_trainable(
        MarkerTrainable, {"updates": 2, "batch": 4, "photos": 8, "motion": 0.5}, steps=2
    )


def test_paper_repeats_resumes_and_exports(random_weights, tmp_path):
    config = MarkerConfig(recipe="paper", weights=random_weights, updates=1, batch=2, photos=8)
    check_trainable(MarkerTrainable, config, steps=2)
    MarkerTrainable(config, seed=0, device=CPU, steps=1).export(tmp_path)
    marker = load_marker(tmp_path)
    xy, sigma = marker.locate(config.camera().photograph(marker.tile, 4, 0)[0])
    assert np.isfinite(xy).all() and np.isinf(sigma).all()


def test_seconds_of_training_export_a_working_marker(tmp_path):
    config = MarkerConfig(photos=24)
    trainable = MarkerTrainable(config, seed=0, device=CPU, steps=1)
    metrics = trainable.step()
    assert metrics["rms"] < 0.03 and metrics["network_rms"] < 1 and metrics["rejected"] == 0

    trainable.export(tmp_path)
    marker = load_marker(tmp_path)
    patches, truth = config.camera().photograph(marker.tile, 8, seed=9)
    np.testing.assert_allclose(marker.locate(patches)[0], truth, atol=0.06)
    assert 0.7 < json.loads((tmp_path / "metrics.json").read_text())["within_2_sigma"] <= 1
    picture = np.asarray(Image.open(tmp_path / "marker.png"))
    np.testing.assert_allclose(picture[105:210, 105:210] / 255, marker.tile, atol=0.01)
    assert Image.open(tmp_path / "sigma.png").width > 500


def test_a_blank_marker_scores_no_better_than_chance():
    config = MarkerConfig(lr_marker=0, bound_weight=0, updates=60, photos=64)
    trainable = MarkerTrainable(config, seed=0, device=CPU, steps=1)
    state = trainable.state_dict()
    state["parts"]["marker.logits"].zero_()
    trainable.load_state_dict(state)
    metrics = trainable.step()
    assert metrics["rms"] > 0.9 * CHANCE and metrics["rejected"] == 1


@pytest.mark.parametrize("part", ["backbone", "head", "marker"])
def test_each_rate_moves_its_own_part_alone(part):
    rates = {f"lr_{name}": 0.01 * (name == part) for name in ("backbone", "head", "marker")}
    recipe = FastRecipe(MarkerConfig(batch=2, **rates), 0, CPU, 10)
    before = copy.deepcopy(recipe.state_dict()["parts"])
    recipe.update()
    after = recipe.state_dict()["parts"]
    learned = [name for name in after if name.endswith(("weight", "bias", "logits"))]
    assert {n.split(".")[0] for n in learned if not after[n].equal(before[n])} == {part}


def test_the_quicker_layers_give_timms_outputs_and_gradients():
    torch.manual_seed(0)
    plain = MobileNet().double()
    quick, views = copy.deepcopy(plain), torch.rand(3, 3, 105, 105, dtype=torch.float64)
    swap_slow_layers(quick)
    for network in (plain, quick):
        network(views).negative_log_likelihood(torch.ones(3, 2)).backward()
    gradients = [{k: v.grad for k, v in net.named_parameters()} for net in (plain, quick)]
    torch.testing.assert_close(*gradients)


def test_paper_starts_from_the_pretrained_backbone(monkeypatch):
    cached = try_to_load_from_cache(f"timm/{BACKBONE}", "model.safetensors")
    if not isinstance(cached, str):
        pytest.skip(f"timm/{BACKBONE} has not been downloaded")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    recipe = PaperRecipe(MarkerConfig(recipe="paper"), 0, CPU, 1)
    torch.testing.assert_close(recipe.network.backbone.state_dict(), load_file(cached))


def test_paper_without_its_weights_says_how_to_supply_them(monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(ValueError, match="--set weights=FILE"):
        MarkerTrainable.check(MarkerConfig(recipe="paper"))
    save_file({"other": torch.zeros(1)}, tmp_path / "other.safetensors")
    with pytest.raises(ValueError, match="does not hold the weights"):
        MarkerTrainable.check(MarkerConfig(recipe="paper", weights=tmp_path / "other.safetensors"))


@pytest.mark.parametrize(
    "settings", [{"noise": -1}, {"lr_head": float("nan")}, {"motion_size": 4}, {"weights": "a"}]
)
def test_bad_settings_are_refused_by_name(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        MarkerConfig(**settings)
