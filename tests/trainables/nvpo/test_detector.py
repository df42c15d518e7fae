from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from trainables.geometry import centred_pinhole, pinhole
from trainables.nvpo import load_detector
from trainables.nvpo.comparison import compare
from trainables.nvpo.data.labels import labelled_folder
from trainables.nvpo.detector import FILE, SHIPPED
from trainables.nvpo.metrics import angle_accuracy, errors_to_nearest

PHOTOS = Path(__file__).parents[4] / "shared" / "data" / "vanishing"
CAMERA = centred_pinhole(520, 640, 480)


@pytest.fixture(scope="module")
def room(sticks):
    return sticks(CAMERA, (640, 480))


@pytest.mark.parametrize(
    ("camera", "size"),
    [
        (CAMERA, (640, 480)),
        (pinhole(700, 760, 380, 700), (900, 1300)),
        (CAMERA * [[0.4], [0.4], [1]], (256, 192)),
    ],
)
def test_orthogonal_directions_are_fitted_jointly_and_come_first(detector, sticks, camera, size):
    scene = sticks(camera, size)
    directions, scores = detector.detect(np.dstack([scene.image] * 3), camera)
    assert errors_to_nearest(scene.directions, directions[:3]).max() < 0.15
    np.testing.assert_allclose(directions[:3] @ directions[:3].T, np.eye(3), atol=1e-6)
    assert (np.diff(scores) <= 0).all()
    assert scores[2] > 0.5 > scores[3]


def test_directions_at_other_angles_are_not_forced_square(detector, sticks):
    scene = sticks(CAMERA, (640, 480), np.array([[1, 0, 0.4], [0, 1, 0], [0, 0, 1]]))
    directions, _ = detector.detect(scene.image, CAMERA, count=3)
    assert errors_to_nearest(scene.directions, directions).max() < 0.3


def test_two_families_give_the_third_axis_and_one_gives_no_other(detector, sticks, room):
    wall, fence = (sticks(CAMERA, (640, 480), np.eye(3)[:, :n]) for n in (2, 1))
    directions, _ = detector.detect(wall.image, CAMERA, count=3)
    assert errors_to_nearest(room.directions, directions).max() < 0.2
    directions, scores = detector.detect(fence.image, CAMERA)
    assert errors_to_nearest(fence.directions, directions[:1]) < 0.3
    assert scores[0] > 0.5 > scores[1]


def test_the_network_alone_improves_on_its_proposals(detector, room):
    proposed, refined = (
        errors_to_nearest(
            room.directions,
            detector.detect(room.image, CAMERA, count=3, iterations=t, polish=False)[0],
        )
        for t in (0, 8)
    )
    assert refined.max() < 0.3 < proposed.mean() < 6


@pytest.mark.parametrize("polish", [True, False])
def test_turning_the_image_turns_the_answer(detector, room, polish):
    found, _ = detector.detect(room.image, CAMERA, count=3, polish=polish)
    upright = centred_pinhole(520, 480, 640)
    turned, _ = detector.detect(np.rot90(room.image), upright, count=3, polish=polish)
    assert errors_to_nearest(found[:, [1, 0, 2]] * [1, -1, 1], turned).max() < 0.15


def without_lines():
    noise = np.random.default_rng(0).integers(0, 256, (240, 320), np.uint8)
    ramp = np.add.outer(np.arange(240) / 4, np.arange(320) / 3).astype(np.uint8)
    return {
        "blank": np.full((240, 320), 128, np.uint8),
        "noise": noise,
        "small noise": noise[:48, :64],
        "clouds": cv2.resize(noise[:9, :12], (320, 240), interpolation=cv2.INTER_CUBIC),
        "ramp": ramp,
        "blocky ramp": cv2.imdecode(
            cv2.imencode(".jpg", ramp, [cv2.IMWRITE_JPEG_QUALITY, 40])[1], 0
        ),
        "disc": cv2.circle(np.zeros_like(noise), (150, 120), 90, 255, -1, cv2.LINE_AA),
        "pixel": noise[:1, :1],
        "row": noise[:1],
    }


@pytest.mark.parametrize("polish", [True, False])
@pytest.mark.parametrize("name", without_lines())
def test_an_image_without_lines_gets_no_confident_answer(detector, name, polish):
    image = without_lines()[name]
    camera = centred_pinhole(image.shape[1], *image.shape[::-1])
    directions, scores = detector.detect(image, camera, polish=polish)
    assert np.linalg.norm(directions, axis=1) == pytest.approx(1)
    assert scores.max() < 0.5


def test_tensors_in_give_tensors_out(detector, room):
    directions, _ = detector.detect(torch.tensor(room.image), torch.tensor(CAMERA))
    torch.testing.assert_close(
        directions, torch.tensor(detector.detect(room.image, CAMERA)[0]).float()
    )


def test_wrong_arrays_are_refused(detector, room):
    for image in (room.image / 255, np.stack([room.image] * 3), room.image[:0]):
        with pytest.raises(ValueError, match="uint8 image"):
            detector.detect(image, CAMERA)
    for camera in (CAMERA.T, CAMERA[:2], CAMERA * np.nan):
        with pytest.raises(ValueError, match="camera matrix"):
            detector.detect(room.image, camera)


def test_a_missing_damaged_or_newer_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=FILE):
        load_detector(tmp_path)
    (tmp_path / FILE).write_bytes((SHIPPED / FILE).read_bytes()[:5000])
    with pytest.raises(ValueError, match="damaged"):
        load_detector(tmp_path)
    save_file({}, tmp_path / FILE, {"version": "99"})
    with pytest.raises(ValueError, match="format 99"):
        load_detector(tmp_path)


def test_the_shipped_detector_is_under_2_mb():
    assert (SHIPPED / FILE).stat().st_size < 2_000_000


@pytest.mark.skipif(not PHOTOS.is_dir(), reason="../shared/data/vanishing is absent")
def test_real_photos(detector):
    errors = compare(detector, labelled_folder(PHOTOS))
    assert angle_accuracy(errors["pipeline"], 5) > 0.8
