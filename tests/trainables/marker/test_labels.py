"""Every renderer puts the keypoint where its label says, to 0.01 px."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from kornia import filters, geometry

from benchmarks.marker_renderers import RENDERERS
from trainables.marker import corruption
from trainables.marker.camera import Camera
from trainables.marker.config import MarkerConfig
from trainables.marker.pattern import ColourPattern, SymmetricPattern, variance_bound


def spot(side):
    """A bright spot on the keypoint of an (m, m) tile."""
    line = (np.arange(side) - (side - 1) / 2) * 35 / side
    return np.exp(-(line**2 + line[:, None] ** 2) / (2 * 4.5**2), dtype=np.float32)


def centroids(patches, near):
    """The centre of the spot near each of (n, 2) points, by mean shift in (n, h, w) patches."""
    pixels = np.stack(np.meshgrid(*map(np.arange, patches.shape[:0:-1])), -1)
    xy = near.round()
    for _ in range(40):
        window = np.exp(-np.square(pixels - xy[:, None, None]).sum(-1) / (2 * 4.0**2))
        weight = window * patches
        xy = np.einsum("nhw,hwc->nc", weight, pixels) / weight.sum((1, 2))[:, None]
    return xy


@pytest.mark.parametrize(("recipe", "side"), [("fast", 48), ("paper", 105)])
def test_training_views_agree_with_their_labels(recipe, side):
    quiet = replace(MarkerConfig(recipe=recipe).corruption(), noise=0, lighting=0, motion=0.5)
    tile, generator = torch.from_numpy(spot(35))[None], torch.Generator().manual_seed(0)
    views, offsets = quiet.apply(tile, 24, side, generator)
    labels = offsets.numpy() + (side - 1) / 2
    views = (views - views.flatten(1).median(1).values.view(-1, 1, 1, 1))[:, 0].numpy()
    assert np.abs(centroids(views, labels) - labels).max() < 0.01


def test_validation_photos_agree_with_their_labels(monkeypatch):
    monkeypatch.setattr(Camera, "_sensor", lambda self, light, random: light)
    patches, labels = Camera(tilt=0).photograph(np.dstack([spot(105)] * 3), 24, seed=0)
    assert np.abs(centroids(patches.mean(-1), labels) - labels).max() < 0.01


@pytest.mark.parametrize("name", RENDERERS)
def test_whole_renderers_agree_with_the_alignment(marker, name):
    patches, labels = RENDERERS[name](marker.tile, 24, 0, 1)
    errors = marker.locate(patches)[0] - labels
    assert np.abs(errors.mean(0)).max() < 0.01
    assert np.abs(errors).max() < 0.06


def test_the_fused_warp_is_kornias_blur_and_affine():
    generator = torch.Generator().manual_seed(0)
    tiles = torch.rand(4, 3, 35, 35, generator=generator)
    degrees, scale, sx, sy, tx, ty, streak = 2 * torch.rand(7, 4, generator=generator) - 1
    degrees, scale, shear = 180 * degrees, 1 + 0.05 * scale, 2 * torch.stack([sx, sy], 1)
    shift = 5 * torch.stack([tx, ty], 1)

    blurred = corruption.motion_blur(tiles, 3, 180 * streak)
    fused = corruption.warp(blurred, corruption.affine(degrees, scale, shear), shift, 105)

    sheet = filters.motion_blur(tiles.repeat(1, 1, 7, 7), 3, 180 * streak, torch.zeros(4))
    centre, scales = torch.full((4, 2), 122.0), scale[:, None].expand(4, 2)
    matrix = geometry.get_affine_matrix2d(shift, centre, scales, degrees, *shear.deg2rad().T)
    plain = geometry.warp_affine(sheet, matrix[:, :2], (245, 245))[..., 70:-70, 70:-70]
    torch.testing.assert_close(fused, plain, atol=2e-4, rtol=0)


def test_a_blank_marker_gives_blank_views():
    quiet = replace(MarkerConfig(recipe="paper").corruption(), noise=0, jitter=0)
    views, _ = quiet.apply(torch.full((3, 35, 35), 0.5), 16, 105, torch.Generator())
    torch.testing.assert_close(views, torch.full_like(views, 0.5))


@pytest.mark.parametrize("pattern", [ColourPattern, SymmetricPattern])
def test_the_printed_tile_is_the_trained_one(pattern):
    learned = pattern()
    learned.logits.data = torch.from_numpy(spot(21)).expand_as(learned.logits)
    for side in (35, 105):
        tile = learned(side).detach()[:1].numpy() - 0.5
        np.testing.assert_allclose(
            centroids(tile, np.full((1, 2), side / 2)), (side - 1) / 2, atol=0.01
        )


def test_the_bound_of_two_waves_has_a_closed_form():
    k, blur = 2 * np.pi * 3 / 35, 1.5
    wave = 0.25 * torch.cos(k * (torch.arange(35) - 17))
    information = 35**2 * (0.25 * k) ** 2 / 2 * np.exp(-((k * blur) ** 2))
    bound = variance_bound(0.5 + wave + wave[:, None], torch.tensor([blur]))
    assert float(bound) == pytest.approx(2 / information, rel=1e-4)
