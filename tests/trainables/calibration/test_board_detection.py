"""AprilGrids, circle grids, unusual ChArUco boards and partial chessboards in single photos."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from benchmarks.board_photos import Camera, chessboard
from trainables.calibration.boards import parse_board
from trainables.lens.photometric.patterns import Disc
from trainables.lens.synlens import Target

SHARED = Path(__file__).parents[4] / "shared"
CAMERA = Camera(800, 600)


def render_target(target, rotation=(0.4, -0.3, 0.2), translation=(0, 0, 17), blur=0):
    """Return an RGB photo of `target`, and rows of its board x and y and the true u and v."""
    pose = np.array(rotation, float), np.array(translation, float)
    gray = CAMERA.photograph(target.picture, pose)
    gray = cv2.GaussianBlur(gray, (0, 0), blur) if blur else gray
    points = target.cells + (target.origin - np.subtract(target.picture.shape[::-1], 1) / 2) / 60
    pixels = CAMERA.project(np.insert(points, 2, 0, axis=1), pose)
    return cv2.cvtColor(gray, cv2.COLOR_GRAY2RGB), np.hstack([target.cells, pixels])


def detect_corners(text, photo):
    return parse_board(text).as_seen([photo]).find(photo)


def assert_corners_match(rows, expected, tolerance):
    """Check the pixels, and that the board coordinates are congruent to the expected ones."""
    distances, nearest = KDTree(expected[:, 2:]).query(rows[:, 2:])
    assert distances.max() < tolerance
    np.testing.assert_allclose(pdist(rows[:, :2]), pdist(expected[nearest, :2]), atol=0.01)


def read_shared_photo(relative_path):
    if not (SHARED / relative_path).exists():
        pytest.skip(f"{relative_path} is not in ../shared")
    return cv2.imread(str(SHARED / relative_path), cv2.IMREAD_COLOR_RGB)


@pytest.mark.parametrize(
    ("text", "spacing", "angle", "blur"),
    [
        ("aprilgrid:7x5", 0.3, 0, 0),
        ("aprilgrid:5x7", 0.25, 2.2, 0),
        ("aprilgrid:7x5:0.3", 0.3, -1.5, 1.2),
        ("aprilgrid:7x5", 0.5, 3, 0),
    ],
)
def test_aprilgrid_finds_all_corners(text, spacing, angle, blur):
    target = Target.aprilgrid(7, 5, spacing)
    photo, expected = render_target(target, (0.3, -0.2, angle), (0, 0, 15), blur)
    rows = detect_corners(text, photo)
    assert len(rows) == 140
    assert_corners_match(rows, expected, 0.4)


def test_aprilgrid_keeps_its_numbering_when_partly_visible():
    photo, expected = render_target(Target.aprilgrid(7, 5), translation=(7, 3, 11))
    rows = detect_corners("aprilgrid:7x5", photo)
    assert 40 < len(rows) < 100
    expected[:, 1] = expected[:, 1].max() - expected[:, 1]  # Kalibr's y axis points up.
    nearest = KDTree(expected[:, 2:]).query(rows[:, 2:])[1]
    np.testing.assert_allclose(rows, expected[nearest], atol=0.28)


@pytest.mark.parametrize(
    ("text", "message"),
    [("aprilgrid:6x6", "aprilgrid:7x5"), ("aprilgrid:7x5:0.2", "spacing of 0.30")],
)
def test_aprilgrid_rejects_wrong_description(text, message):
    photo, _ = render_target(Target.aprilgrid(7, 5), translation=(0, 0, 13))
    with pytest.raises(ValueError, match=message):
        parse_board(text).as_seen([photo])


def test_aprilgrid_with_wrong_row_length_finds_nothing():
    photo, _ = render_target(Target.aprilgrid(7, 5), translation=(0, 0, 13))
    assert not len(parse_board("aprilgrid:6x6").find(photo))


@pytest.mark.parametrize("scale", [0.25, 1])
def test_aprilgrid_finds_real_photo(scale):
    photo = read_shared_photo("cases/calibration/aprilgrid_iphone.png")
    photo = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    rows = detect_corners("aprilgrid:6x11", photo)
    assert len(rows) == 264
    np.testing.assert_allclose(rows[:, :2].max(0), [14, 7.5])
    homography, _ = cv2.findHomography(rows[:, :2], rows[:, 2:])
    residuals = cv2.perspectiveTransform(rows[None, :, :2], homography)[0] - rows[:, 2:]
    assert np.abs(residuals).max() < 10 * scale  # A gap between tags is 28 px wide.


@pytest.mark.parametrize("angle", [0.2, 1.6, -2.3])
@pytest.mark.parametrize("text", ["circles:4x11", "circles:11x4", "acircles:4x11", "acircles:11x4"])
def test_circle_grid_finds_all_centres(text, angle):
    target = Target.circles(4, 11, asymmetric=text.startswith("a"))
    photo, expected = render_target(target, (0.4, -0.3, angle), (0, 0, 18))
    rows = detect_corners(text, 255 - photo if angle < 0 else photo)
    assert len(rows) == 44
    assert_corners_match(rows, expected, 0.15)


def test_circle_centres_have_no_perspective_bias():
    photo, expected = render_target(Target.circles(5, 5), (0.7, 0, 0), (0, 0, 6))
    rows = detect_corners("circles:5x5", photo)
    blobs = cv2.connectedComponentsWithStats((photo[..., 0] < 80).astype(np.uint8))[3][1:]
    assert KDTree(blobs).query(expected[:, 2:])[0].mean() > 0.5
    assert len(rows) == 25
    assert_corners_match(rows, expected, 0.15)


@pytest.mark.parametrize(("text", "asymmetric"), [("circles", True), ("acircles", False)])
def test_circle_grid_of_the_other_kind_is_rejected(text, asymmetric):
    photo, _ = render_target(Target.circles(4, 11, asymmetric=asymmetric))
    assert not len(parse_board(f"{text}:4x11").find(photo))
    with pytest.raises(ValueError, match="--board acircles" if asymmetric else "--board circles"):
        parse_board(f"{text}:4x11").as_seen([photo])


def test_disc_derivatives_match_autograd():
    t = torch.rand(3, 2, 1, generator=torch.Generator().manual_seed(0), dtype=torch.float64) * 0.4
    blur = torch.tensor([[0.01, 0.003, 0.02]] * 3, dtype=torch.float64)
    rows = Disc(0.3).sample(t.requires_grad_(), blur.requires_grad_(), 0)[..., 0]
    by_t, by_blur = torch.autograd.grad(rows[:, 0].sum(), (t, blur))
    torch.testing.assert_close(rows[:, 1:], torch.cat([by_t[..., 0], by_blur], 1))


@pytest.mark.parametrize(("inverted", "first_id"), [(True, 0), (False, 1), (False, 9), (True, 60)])
def test_charuco_detects_polarity_and_first_id(inverted, first_id):
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_5X5_100)
    board = cv2.aruco.CharucoBoard((9, 6), 1, 0.7, dictionary, first_id + np.arange(27))
    target = Target.charuco(9, 6)
    target.picture[60:-60, 60:-60] = board.generateImage((540, 360))
    photo, expected = render_target(target, translation=(0, 0, 12))
    rows = detect_corners("charuco:9x6", 255 - photo if inverted else photo)
    np.testing.assert_allclose(rows, expected, atol=0.3)


@pytest.mark.parametrize("text", ["chessboard:9x6", "chessboard:6x9"])
@pytest.mark.parametrize("angle", [0.1, 0.8, 2])
def test_partial_chessboard_finds_visible_corners(text, angle):
    photo, expected = render_target(Target.chessboard(9, 6), (0.3, 0.2, angle), (5, 3, 11))
    rows = detect_corners(text, photo)
    is_inside = ((expected[:, 2:] > 15) & (expected[:, 2:] < [785, 585])).all(1)
    assert is_inside.sum() <= len(rows) < 54
    assert_corners_match(rows, expected, 0.3)


def test_partial_chessboard_is_anchored_at_its_visible_edges():
    photo, expected = render_target(Target.chessboard(9, 6), (0.1, 0.1, 0), (7, 0, 12))
    rows = detect_corners("chessboard:9x6", photo)
    points = expected[KDTree(expected[:, 2:]).query(rows[:, 2:])[1], :2]
    assert len(rows) <= 36
    assert (rows[:, :2] == points).all() or (rows[:, :2] == [8, 5] - points).all()


@pytest.mark.parametrize("text", ["chessboard:10x7", "chessboard:8x5"])
def test_miscounted_chessboard_is_rejected_with_the_right_size(text):
    gray = CAMERA.photograph(chessboard(9, 6), (np.full(3, 0.3), np.array([0, 0, 16.0])))
    with pytest.raises(ValueError, match="--board chessboard:9x6"):
        parse_board(text).as_seen([cv2.cvtColor(gray, cv2.COLOR_GRAY2RGB)])


@pytest.mark.parametrize("number", [1, 5])
def test_partial_chessboard_finds_real_photo(number):
    photo = read_shared_photo(f"data/calibration/photos/udacity_dashcam/calibration{number}.jpg")
    rows = detect_corners("chessboard:9x6", photo)
    assert len(rows) >= 45
    homography, _ = cv2.findHomography(rows[:, :2], rows[:, 2:])
    residuals = cv2.perspectiveTransform(rows[None, :, :2], homography)[0] - rows[:, 2:]
    assert np.abs(residuals).max() < 30  # A square is over 80 px wide.


@pytest.mark.parametrize("text", ["chessboard:9x6", "aprilgrid:6x6", "acircles:4x11"])
def test_find_returns_nothing_without_a_board(text):
    noise = np.random.default_rng(0).integers(0, 255, (30, 40, 3), np.uint8)
    for photo in (cv2.resize(noise, (320, 240)), np.zeros((48, 64, 3), np.uint8)):
        assert detect_corners(text, photo).shape == (0, 4)


@pytest.mark.parametrize("text", ["aprilgrid:6x6:30", "aprilgrid:30x30", "circles:4x11:2"])
def test_parse_board_rejects_invalid_options(text):
    with pytest.raises(ValueError, match="--board"):
        parse_board(text)
