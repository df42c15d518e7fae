import math

import numpy as np
import pytest
import torch

from trainables.geometry import angle_between
from trainables.nvpo.anchors import fibonacci_lattice, suppress
from trainables.nvpo.config import NvpoConfig
from trainables.nvpo.metrics import errors_to_nearest, summarize
from trainables.nvpo.optimizer import MultiScaleHead
from trainables.nvpo.recipes import build_network


def test_the_head_is_equation_2():
    head, features = MultiScaleHead(40, 20, 0.7, 10), np.random.default_rng(0).normal(size=40)
    head.linear = torch.nn.Identity()
    expected = [
        sum(20 * 0.7**i * math.exp(w[i]) / np.exp(w).sum() * math.tanh(x[i]) for i in range(10))
        for w, x in zip(features[:20].reshape(2, 10), features[20:].reshape(2, 10), strict=True)
    ]
    assert head(torch.tensor(features)).rad2deg().tolist() == pytest.approx(expected, rel=1e-5)


def test_the_ablations_drop_the_scales_or_the_sharing():
    full, plain, separate = (
        build_network(NvpoConfig(variant=variant)).optimizer
        for variant in ("full", "no_multi_scale", "no_shared_weights")
    )
    assert plain.heads[0].scales.rad2deg().tolist() == pytest.approx([20])
    assert len(list(separate.parameters())) == 8 * len(list(full.parameters()))


def test_every_direction_is_near_one_of_the_1024_anchors():
    anchors, anywhere = fibonacci_lattice(), torch.randn(2000, 1, 3, generator=torch.manual_seed(0))
    assert anchors.shape == (1024, 3)
    assert angle_between(anywhere, anchors).amin(-1).rad2deg().max() < 4.3


def test_suppression_keeps_the_best_anchors_15_degrees_apart_also_across_the_equator():
    anchors = fibonacci_lattice()
    scores = anchors[:, 0].abs()[None]
    kept = suppress(scores, anchors, 6)[0]
    apart = angle_between(anchors[kept, None], anchors[kept]).rad2deg() + 90 * torch.eye(6)
    assert kept[0] == scores.argmax()
    assert 15 <= apart.min() < 20


def test_angle_accuracy_is_the_area_under_the_error_curve():
    errors = np.random.default_rng(0).exponential(1.5, 500)
    scores = summarize(errors)
    for threshold in (0.1, 0.5, 2, 5, 10):
        curve = (errors < np.linspace(0, threshold, 5000)[:, None]).mean(1)
        assert scores[f"aa_{threshold}"] == pytest.approx(curve.mean(), abs=1e-3)


def test_a_direction_that_nothing_answers_is_90_degrees_off():
    assert errors_to_nearest(np.eye(3)[:2], np.empty((0, 3))).tolist() == [90, 90]
    assert errors_to_nearest(np.eye(3)[:1], np.array([[-1, 1, 0]])) == pytest.approx(45)
