import cv2
import numpy as np
import pytest

from benchmarks.board_photos import Camera, charuco, chessboard, poses
from trainables.calibration.boards import parse_board

POSE = next(poses(1, spread=0.3))


def photograph(camera, picture):
    return cv2.cvtColor(camera.photograph(picture, POSE), cv2.COLOR_GRAY2RGB)


def worst_error(camera, rows, middle):
    """Whichever way round the corners are numbered."""
    board = np.insert(rows[:, :2] - middle, 2, 0, axis=1)
    return min(np.abs(camera.project(s * board, POSE) - rows[:, 2:]).max() for s in (1, -1))


@pytest.mark.parametrize("camera", [Camera(), Camera(2000, 1500)])
def test_chessboard_corners_are_where_the_camera_puts_them(camera):
    rows = parse_board("chessboard:9x6").find(photograph(camera, chessboard(9, 6)))
    assert len(rows) == 54 and worst_error(camera, rows, (4, 2.5)) < 0.2


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize(
    "text", ["charuco:9x6:DICT_5X5_100", "charuco:6x9", "charuco:9x6:4x4_50:legacy", "charuco:8x5"]
)
def test_a_charuco_board_is_read_however_it_is_misdescribed(text, legacy):
    camera = Camera(1024, 768)
    photo = photograph(camera, charuco(9, 6, cv2.aruco.DICT_5X5_100, legacy=legacy))
    rows = parse_board(text).as_seen([photo]).find(photo)
    assert len(rows) == 40 and worst_error(camera, rows, (3.5, 2)) < 0.3


def test_a_charuco_board_of_another_size_is_refused():
    photo = photograph(Camera(1024, 768), charuco(9, 6, cv2.aruco.DICT_5X5_100))
    with pytest.raises(ValueError, match="markers of DICT_5X5_1000, but not laid out"):
        parse_board("charuco:12x12").as_seen([photo])


@pytest.mark.parametrize("text", ["chessboard", "chessboard:2x9", "charuco:8x8:DICT_9", "9x6"])
def test_a_bad_description_is_refused(text):
    with pytest.raises(ValueError, match=r"--board|dictionary"):
        parse_board(text)
