import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from benchmarks.marker_accuracy import CHESSBOARD, corner_sub_pix, rms
from benchmarks.marker_renderers import blurred, sample
from trainables.marker import load_marker
from trainables.marker.camera import Camera
from trainables.marker.marker import FILE, SHIPPED

PIXELS = np.stack(np.meshgrid(np.arange(105), np.arange(105)), -1)


@pytest.fixture(scope="module")
def photos(marker):
    return Camera().photograph(marker.tile, 200, seed=7)


def test_the_shipped_marker_beats_a_chessboard_corner(marker, photos):
    patches, truth = (field[:24] for field in photos)
    best = min(corner_sub_pix(Camera().photograph(CHESSBOARD, 24, 7, period=2)).values())
    assert rms(marker.locate(patches)[0], truth) < best / 4
    assert (SHIPPED / FILE).stat().st_size < 2**20


def test_sigma_covers_errors_as_a_gaussian_does(marker, photos):
    xy, sigma = marker.locate(photos[0])
    in_sigmas = np.linalg.norm(xy - photos[1], axis=1) / sigma
    assert np.isfinite(sigma).all()
    assert (in_sigmas < 1).mean() == pytest.approx(0.39, abs=0.1)
    assert (in_sigmas < 2).mean() == pytest.approx(0.86, abs=0.08)


def test_the_error_is_near_the_bound_for_white_noise(marker):
    keypoint, step = np.array([53.3, 50.6]), np.array([0.05, 0])
    clean, right, left = (blurred(marker.tile, keypoint + s * step, 1.0) for s in (0, 1, -1))
    slope = ((right - left) / 0.1)[34:69, 36:71]
    bound = np.sqrt(2 * 0.05**2 / 3 / np.square(slope).sum())
    patches = np.random.default_rng(0).normal(clean[..., None], 0.05, (64, 105, 105, 3))
    assert rms(marker.locate(patches)[0], keypoint) < 1.3 * bound


def test_perspective_does_not_move_the_keypoint(marker):
    t = (PIXELS - [53.2, 50.7]) / 35
    patch = sample(marker.tile, 1, t / (1 + t @ [[0.06], [-0.04]]))
    np.testing.assert_allclose(marker.locate(patch[None])[0], [[53.2, 50.7]], atol=0.03)


@pytest.mark.parametrize("cover", ["black", "grey", "noise"])
def test_half_hidden_tiles_are_rejected(marker, photos, cover):
    patches, truth = (field[:16] for field in photos)
    random = np.random.default_rng(0)
    hidden = (
        np.einsum("nhwc,nc->nhw", PIXELS - truth[:, None, None], random.normal(size=(16, 2))) > 0
    )
    fill = {"black": 0, "grey": patches.mean(), "noise": random.random(patches.shape)}[cover]
    xy, sigma = marker.locate(np.where(hidden[..., None], fill, patches))
    assert np.isinf(sigma).all() and np.isfinite(xy).all()


@pytest.mark.parametrize("wrong", ["blank", "noise", "negative", "half a tile off", "chessboard"])
def test_wrong_tiles_are_rejected(marker, wrong):
    tile = {
        "blank": np.ones_like(marker.tile),
        "noise": np.random.default_rng(0)
        .random((15, 15, 1))
        .repeat(7, 0)
        .repeat(7, 1)
        .repeat(3, 2),
        "negative": 1 - marker.tile,
        "half a tile off": np.roll(marker.tile, (52, 52), (0, 1)),
        "chessboard": CHESSBOARD,
    }[wrong]
    xy, sigma = marker.locate(Camera().photograph(tile, 16, seed=0)[0])
    assert np.isinf(sigma).all() and np.isfinite(xy).all()


def test_a_patch_is_located_alike_alone_and_as_a_tensor(marker, photos):
    xy, _ = marker.locate(photos[0][:8])
    alone, sigma = marker.locate(torch.from_numpy(photos[0][3:4]))
    assert isinstance(sigma, torch.Tensor)
    np.testing.assert_allclose(alone, xy[3:4], atol=1e-3)
    assert marker.locate(photos[0][:0])[0].shape == (0, 2)


@pytest.mark.parametrize(
    ("patches", "cause"),
    [
        (np.zeros((105, 105, 3)), "shape"),
        (np.zeros((1, 105, 105, 3), np.uint8), "Divide by 255"),
        (np.full((1, 105, 105, 3), np.nan), "not finite"),
    ],
)
def test_bad_patches_are_refused(marker, patches, cause):
    with pytest.raises(ValueError, match=cause):
        marker.locate(patches)


def test_bad_files_are_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match="holds no"):
        load_marker(tmp_path)
    (tmp_path / FILE).write_bytes((SHIPPED / FILE).read_bytes()[:-9])
    with pytest.raises(ValueError, match="damaged"):
        load_marker(tmp_path)
    save_file(load_file(SHIPPED / FILE), tmp_path / FILE, {"version": "2"})
    with pytest.raises(ValueError, match="format 2"):
        load_marker(tmp_path)
