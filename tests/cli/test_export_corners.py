"""Exports of calibrations that store their corners, checked with OpenCV alone."""

import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
import yaml
from scipy.spatial.transform import Rotation

from parfocal.cli import main
from trainables.calibration.export import suggest_format, write_observations
from trainables.calibration.export.models import FISHEYE, UNIFIED
from trainables.calibration.trainable import CalibrationConfig, CalibrationTrainable
from trainables.lens import Lens
from trainables.lens.averaging import fit_parametric
from trainables.lens.frames import Frames
from trainables.lens.parametric import EQUIDISTANT, Parametric

SIZE = (1024, 768)
MATRIX = np.array([[530, 0, 515.0], [0, 530, 380], [0, 0, 1]])
BARREL = np.array([-0.28, 0.09, 0, 0, -0.011])
BOARD = np.mgrid[-4:5, -3:4, :1].reshape(3, -1).T.astype(float)
GOPRO_PATH = Path(__file__).parents[2].parent / "shared/cases/calibration/gopro.csv"


@pytest.fixture
def run_export(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(directory, *options):
        assert main(["export", str(directory), "--force", "--json", *options]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def save_calibration(directory, coefficients, distance, max_offset, noise=0.05):
    generator, corners = np.random.default_rng(1), {}
    for index in range(12):
        rotation = generator.uniform(-0.6, 0.6, 3)
        translation = np.append(generator.uniform(-max_offset, max_offset, 2), distance)
        pixels = cv2.projectPoints(BOARD, rotation, translation, MATRIX, coefficients)[0][:, 0]
        corners[str(index)] = np.hstack([BOARD, generator.normal(pixels, noise)])
    frames = Frames.stack(corners, SIZE)
    fit_parametric(frames).lens.seen_at(frames.pixels[frames.seen]).save(directory)
    write_observations(frames, None, directory)
    return frames


@pytest.fixture(scope="module")
def central_directory(tmp_path_factory):
    """A barrel lens whose corners cover only the middle of the image."""
    directory = tmp_path_factory.mktemp("central")
    save_calibration(directory, BARREL, distance=16, max_offset=1.5)
    return directory


def read_opencv(path):
    storage = cv2.FileStorage(path, cv2.FILE_STORAGE_READ)
    matrix, coefficients = (
        storage.getNode(name).mat() for name in ("camera_matrix", "distortion_coefficients")
    )
    return matrix, coefficients.ravel()


def assert_monotonic(matrix, coefficients, size):
    """Follow a ray from the axis towards each corner of the image, until it leaves the image."""
    radii, zeros = np.tan(np.linspace(0, 1.55, 20_000))[:, None], np.zeros(3)
    for corner in np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * size:
        offset = corner - matrix[:2, 2]
        direction = offset / np.linalg.norm(offset)
        points = np.hstack([radii * direction, np.ones_like(radii)])
        pixels = cv2.projectPoints(points, zeros, zeros, matrix, coefficients)[0][:, 0]
        distances = (pixels - matrix[:2, 2]) @ direction
        exit_index = np.flatnonzero(distances > np.linalg.norm(offset))[0]
        assert (np.diff(distances[: exit_index + 1]) > 0).all()


@pytest.mark.parametrize("options", [[], ["--model", "8"], ["--tolerance", "0.1"]])
def test_export_is_monotonic_beyond_the_corners(run_export, central_directory, options):
    report = run_export(central_directory, "--to", "opencv", *options)
    matrix, coefficients = read_opencv(report["file"])
    assert_monotonic(matrix, coefficients, SIZE)
    np.testing.assert_allclose(matrix, MATRIX, atol=3)
    assert len(coefficients) == (8 if "--model" in options else 5)


def test_export_does_not_follow_a_fold_inside_the_image(run_export, tmp_path):
    save_calibration(tmp_path, np.array([-0.2, 0, 0, 0, -0.05]), distance=16, max_offset=2.5)
    report = run_export(tmp_path, "--to", "opencv", "--model", "5")
    assert_monotonic(*read_opencv(report["file"]), SIZE)
    assert report["held_out_rms"] < 1.05 * report["held_out_rms_opencv"]


def test_export_states_held_out_error(run_export, central_directory, capsys):
    report = run_export(central_directory, "--to", "ros")
    assert report["model"] == "plumb_bob"
    assert report["held_out_rms"] == pytest.approx(0.05 * np.sqrt(2), rel=0.1)
    assert report["held_out_rms"] == pytest.approx(report["held_out_rms_opencv"], rel=0.02)
    assert main(["export", str(central_directory), "--to", "ros", "--force"]) == 0
    assert f"Held-out corners: {report['held_out_rms']:.3f} px" in capsys.readouterr().out
    assert suggest_format(central_directory) == "opencv"


def test_export_recovers_sensor_tilt(run_export, tmp_path):
    coefficients = np.array([-0.1, 0.02, *[0] * 10, 0.17, -0.03])
    save_calibration(tmp_path, coefficients, distance=12, max_offset=3.5, noise=0.01)
    matrix, exported = read_opencv(run_export(tmp_path, "--to", "opencv")["file"])
    np.testing.assert_allclose(exported[12:], [0.17, -0.03], atol=0.005)
    np.testing.assert_allclose(matrix, MATRIX, atol=2)


def test_export_keeps_fixed_intrinsics(run_export, tmp_path):
    frames = save_calibration(tmp_path, BARREL, distance=16, max_offset=1.5)
    lens = fit_parametric(frames).lens
    parameters = lens.base.parameters.clone()
    parameters[1], parameters[2:4] = parameters[0], torch.tensor([515.25, 380])
    lens.with_parameters(parameters).save(tmp_path)
    matrix, _ = read_opencv(run_export(tmp_path, "--to", "opencv")["file"])
    assert matrix[0, 0] == matrix[1, 1] and matrix[:2, 2].tolist() == [515.25, 380]


def test_kalibr_uses_pinhole_for_a_narrow_lens(run_export, central_directory):
    path = Path(run_export(central_directory, "--to", "kalibr")["file"])
    camera = yaml.safe_load(path.read_text())["cam0"]
    assert camera["camera_model"] == "pinhole" and camera["cam_overlaps"] == []


def test_kalibr_xi_is_not_negative(run_export, tmp_path):
    # The unconstrained fit of pincushion distortion has ξ < 0.
    save_calibration(tmp_path, np.array([0.25, 0.2, 0, 0, 0.5]), distance=13, max_offset=3)
    path = Path(run_export(tmp_path, "--to", "kalibr", "--model", "omni-radtan")["file"])
    assert yaml.safe_load(path.read_text())["cam0"]["intrinsics"][0] >= 0


def test_lens_without_corners_exports_in_a_rotated_frame(run_export, tmp_path):
    base = Parametric.ideal(EQUIDISTANT, 600, torch.tensor([512.1, 383.3]).double() + 1e-7)
    lens = Lens(SIZE, base)
    rotation = Rotation.from_rotvec([0, 0, 0.02])

    def rotate_plane(xy):
        return xy @ torch.tensor(rotation.as_matrix()[:2, :2]).T - xy

    lens = replace(lens, blocks=(lens.plane.tabulate(rotate_plane),))
    lens.save(tmp_path)
    report = run_export(tmp_path, "--to", "opencv-fisheye")
    assert report["rms"] < 0.01 and report["held_out_rms"] is None
    np.testing.assert_allclose(report["rotation"], [0, 0, 0.02], atol=1e-3)


def test_export_rejects_unknown_model(central_directory, capsys):
    assert main(["export", str(central_directory), "--to", "ros", "--model", "14"]) == 2
    assert "plumb_bob, rational_polynomial, equidistant" in capsys.readouterr().err


@pytest.mark.parametrize("model", [FISHEYE, UNIFIED])
def test_jacobians_match_finite_differences(model):
    generator = np.random.default_rng(0)
    points = generator.normal([0, 0, 2], 0.7, (20, 3))
    coefficients = generator.normal(model.initial_coefficients, 0.05)
    values = np.append([500, 510, 300, 200], coefficients)
    value_step, point_step = generator.normal(0, 1e-7, len(values)), generator.normal(0, 1e-7, 3)
    pixels, value_jacobian, point_jacobian = model.project(values, points)
    expected = model.project(values + value_step, points + point_step).pixels - pixels
    actual = value_jacobian @ value_step + point_jacobian @ point_step
    np.testing.assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.skipif(not GOPRO_PATH.exists(), reason="../shared is absent")
def test_gopro_gets_a_ros_file(run_export, tmp_path):
    config = CalibrationConfig(data=GOPRO_PATH)
    trainable = CalibrationTrainable(config, seed=0, device=torch.device("cpu"), steps=1)
    trainable.step()
    trainable.export(tmp_path / "best")
    report = run_export(tmp_path, "--to", "ros")
    info = yaml.safe_load(Path(report["file"]).read_text())
    matrix = np.reshape(info["camera_matrix"]["data"], (3, 3))
    assert report["model"] == "rational_polynomial"
    assert report["held_out_rms"] < 1.05 * report["held_out_rms_opencv"]
    np.testing.assert_allclose(matrix[:2, 2], [651, 500], atol=2)
    assert_monotonic(matrix, np.array(info["distortion_coefficients"]["data"]), (1280, 960))
