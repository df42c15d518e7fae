"""The calibration's camera matrix and frame, against cameras that OpenCV projects."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from trainables.calibration import assessment, opencv
from trainables.calibration.trainable import CalibrationConfig, CalibrationTrainable
from trainables.geometry import pinhole
from trainables.lens import load_lens, poses

GOPRO = Path(__file__).parents[4] / "shared/cases/calibration/gopro.csv"
INTRINSICS = (800.0, 800.0, 650.0, 390.0)
DISTORTION = (-0.25, 0.08, 5e-4, -3e-4, 0.0)
BOARD = np.stack(np.meshgrid(np.arange(-4.0, 5), np.arange(-3.0, 4), [0.0]), -1).reshape(-1, 3)


@pytest.fixture(autouse=True)
def skip_opencv_baseline(monkeypatch):
    monkeypatch.setattr(assessment, "_best_of_opencv", lambda bundle: None)


def write_corners(
    directory, *, intrinsics=INTRINSICS, distortion=DISTORTION, aspect=1.0, bow=0.0, seed=0
):
    """Write 12 views with 0.1 px of noise, of a board that is stretched and bowed along x."""
    rng = np.random.default_rng(seed)
    printed = BOARD * [aspect, 1, 1] + bow * BOARD[:, :1] ** 2 * [0, 0, 1]
    lines = ["frame,board_x,board_y,u,v"]
    for frame in range(12):
        rotation = rng.uniform(-1, 1, 3) * [0.6, 0.6, 0.3]
        translation = rng.uniform([-4, -2, 11], [4, 2, 14])
        pixels = cv2.projectPoints(
            printed, rotation, translation, pinhole(*intrinsics), np.array(distortion)
        )[0][:, 0]
        pixels += rng.normal(0, 0.1, pixels.shape)
        is_visible = ((pixels > 0) & (pixels < [1279, 799])).all(1)
        rows = np.hstack([BOARD[:, :2], pixels])[is_visible]
        lines += [",".join(map(str, [frame, *row])) for row in rows]
    (directory / "corners.csv").write_text("\n".join(lines))
    return {"data": directory / "corners.csv", "size": "1280x800"}


def create_trainable(**config):
    return CalibrationTrainable(
        CalibrationConfig(**config), seed=0, device=torch.device("cpu"), steps=1
    )


def get_intrinsics(lens):
    return lens.matrix[[0, 1, 0, 1], [0, 1, 2, 2]]


@pytest.mark.skipif(not GOPRO.exists(), reason="the shared cases are absent")
def test_poses_agree_with_opencv_on_a_real_camera():
    bundle = create_trainable(data=GOPRO).assess().bundle
    boards, pixels = (
        [part.astype("f4") for part in parts]
        for parts in zip(*opencv.views(bundle.frames), strict=True)
    )
    _, matrix, _, rotations, _ = cv2.calibrateCamera(
        boards, pixels, bundle.frames.size, None, None, flags=cv2.CALIB_RATIONAL_MODEL
    )
    np.testing.assert_allclose(bundle.lens.matrix[:2, 2], matrix[:2, 2], atol=2)
    for rotation, pose in zip(rotations, bundle.poses.numpy(), strict=True):
        difference = cv2.Rodrigues(cv2.Rodrigues(rotation)[0].T @ pose[:, :3])[0]
        assert np.degrees(np.linalg.norm(difference)) < 0.5


def test_bowed_board_does_not_rotate_frame_or_change_aspect(tmp_path):
    result = create_trainable(**write_corners(tmp_path, bow=0.002)).assess()
    np.testing.assert_allclose(get_intrinsics(result.bundle.lens)[2:], INTRINSICS[2:], atol=4)
    assert result.board_aspect == 1.0


def test_tilted_sensor_keeps_its_principal_point(tmp_path):
    distortion = (-0.25, 0.08, *[0.0] * 10, 0.12, -0.05)
    lens = create_trainable(**write_corners(tmp_path, distortion=distortion)).assess().bundle.lens
    np.testing.assert_allclose(get_intrinsics(lens), INTRINSICS, atol=2)
    np.testing.assert_allclose(lens.base.parameters[-2:], distortion[-2:], atol=0.002)


@pytest.mark.parametrize(("fy", "aspect"), [(800.0, 1.01), (808.0, 1.0), (780.0, 0.98)])
def test_board_aspect_is_separated_from_pixel_aspect(fy, aspect, tmp_path):
    config = write_corners(tmp_path, intrinsics=(800.0, fy, 650.0, 390.0), aspect=aspect)
    result = create_trainable(**config).assess()
    fitted_fx, fitted_fy, *_ = get_intrinsics(result.bundle.lens)
    assert fitted_fy / fitted_fx == pytest.approx(fy / 800, abs=1e-3)
    assert result.board_aspect == pytest.approx(aspect, abs=1e-3)
    extent = np.ptp(result.bundle.frames.board.numpy(), axis=(0, 1))
    assert extent[0] / extent[1] == pytest.approx(aspect * 8 / 6, rel=1e-3)
    assert result.metrics["held_out_rms"] < 1.05 * 0.1 * 2**0.5


def test_exported_matrix_satisfies_constraints_exactly(tmp_path):
    config = write_corners(tmp_path, aspect=1.003, bow=0.002)  # Exercises both board fits.
    trainable = create_trainable(**config, square_pixels=True, principal_point=(648.3, 391.7))
    trainable.step()
    trainable.export(tmp_path / "best")
    fx, fy, cx, cy = get_intrinsics(load_lens(tmp_path / "best"))
    assert (fx, cx, cy) == (fy, 648.3, 391.7)
    assert fx == pytest.approx(800, rel=0.01)  # The bow biases it.
    std = trainable.assess().intrinsics_std
    assert std["fx"] == std["fy"] > 0
    assert std["cx"] == std["cy"] == 0


@pytest.mark.parametrize("point", [(1300.0, 400.0), (float("nan"), 400.0)])
def test_check_rejects_principal_point_outside_image(point, tmp_path):
    config = CalibrationConfig(**write_corners(tmp_path), principal_point=point)
    with pytest.raises(ValueError, match="principal_point must lie inside the 1280x800 image"):
        CalibrationTrainable.check(config)


def test_checkpoint_restores_board_aspect_and_opens_without_it(tmp_path):
    config = write_corners(tmp_path, aspect=1.01)
    original, restored = create_trainable(**config), create_trainable(**config)
    original.step()
    state = original.state_dict()
    restored.load_state_dict(state)
    assert restored.step() == original.step()

    # An earlier release stored no aspect ratio and no sensor tilt.
    del state["board_aspect"]
    state["fit"]["lens"]["parameters"] = state["fit"]["lens"]["parameters"][:21]
    restored.load_state_dict(state)
    result = restored.assess()
    assert result.board_aspect == 1.0
    assert poses.held_out_residuals(result.bundle.lens, result.bundle.frames).abs().max() < 2


def test_intrinsics_std_matches_repeated_captures(tmp_path):
    z_scores = []
    for seed in range(6):
        result = create_trainable(**write_corners(tmp_path, seed=seed)).assess()
        assert list(result.intrinsics_std) == ["fx", "fy", "cx", "cy"]
        errors = get_intrinsics(result.bundle.lens) - INTRINSICS
        z_scores.append(errors / list(result.intrinsics_std.values()))
    assert 0.5 < np.sqrt(np.mean(np.square(z_scores))) < 1.6
