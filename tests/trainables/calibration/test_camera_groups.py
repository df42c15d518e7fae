import cv2
import numpy as np
import pytest

from benchmarks.board_photos import Camera, poses
from trainables.calibration.camera_groups import require_one_camera
from trainables.lens.frames import Capture

CAMERA = Camera()
BOARD = np.indices((1, 6, 9))[::-1].reshape(3, -1).T - [4, 2.5, 0]


def observe_board(name, views, *, zoom=1, shift=0, offset=0, bend=0):
    """Corners by frame name, through a camera that is `offset` squares beside the first."""
    rng, corners = np.random.default_rng(len(name)), {}
    matrix = CAMERA.matrix * [zoom, zoom, 1] + [[0, 0, shift], [0, 0, 0], [0, 0, 0]]
    board = BOARD + np.outer(bend * BOARD[:, 0] ** 2, [0, 0, 1])
    for index, (rotation, translation) in enumerate(views):
        pose = rotation, translation + np.array([offset, 0, 0])
        pixels = cv2.projectPoints(board, *pose, matrix, CAMERA.distortion)[0][:, 0]
        corners[name.format(index)] = np.hstack([BOARD, pixels + rng.normal(0, 0.15, pixels.shape)])
    return corners


def check_corners(corners):
    require_one_camera(Capture.split(corners, set(), (640, 480)).training)


def test_rig_of_identical_cameras_is_rejected():
    views = list(poses(6, spread=0.5))
    corners = observe_board("{}-cam0.jpg", views) | observe_board("{}-cam1.jpg", views, offset=1)
    with pytest.raises(ValueError, match=r"of a rig\. .* --frames '\*-cam0\.jpg'"):
        check_corners(corners)


@pytest.mark.parametrize(("zoom", "shift", "count"), [(1.01, 14, 12), (1.6, 0, 12), (0.5, 60, 4)])
def test_two_directories_with_different_lenses_are_rejected(zoom, shift, count):
    corners = observe_board("left/{}.png", poses(12), bend=0.001)
    corners |= observe_board("right/{}.png", poses(count, seed=1), zoom=zoom, shift=shift)
    with pytest.raises(ValueError, match=r"--frames 'left/\*'"):
        check_corners(corners)


def test_change_of_zoom_is_detected_without_names():
    first = observe_board("{}", poses(12)).values()
    second = observe_board("{}", poses(8, seed=1), zoom=1.05, shift=10).values()
    with pytest.raises(ValueError, match=r"\(12, 13, 14, 15, 16, 17, 18, 19\) and the others"):
        check_corners({str(index): rows for index, rows in enumerate([*first, *second])})


@pytest.mark.parametrize("bend", [0, 0.004])
@pytest.mark.parametrize("seed", range(3))
def test_one_camera_in_two_directories_is_accepted(seed, bend):
    corners = observe_board("monday/{}.png", poses(8, seed=seed), bend=bend)
    corners |= observe_board("tuesday/{}.png", poses(8, seed=10 + seed), bend=bend)
    assert check_corners(corners) is None
