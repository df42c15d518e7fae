"""Detection on the board's own PDF, rasterised by PDFium and seen through known lenses."""

import numpy as np
import pytest

from benchmarks.marker_scene import Fisheye, Page, Pose
from trainables.marker.board import Board
from trainables.marker.detection import detect_board
from trainables.marker.printing import write_pdf
from trainables.marker.tags import draw_tag

BOARD = Board(11, 16)
NARROW, WIDE = Fisheye(640, 480, 600), Fisheye(640, 480, 230)


@pytest.fixture(scope="module")
def page(marker, tmp_path_factory):
    path = tmp_path_factory.mktemp("board") / "board.pdf"
    write_pdf(path, BOARD, marker.tile, 16, (210, 297))
    return Page(path, dpi=200)


@pytest.fixture
def picture(marker):
    """The board head-on at 30 px to a tile. The first tag's top-left tile is its second."""
    return np.pad(BOARD.draw(marker.tile, 6), ((20, 20), (20, 20), (0, 0)), constant_values=255)


def head_on(cells):
    return 20 + 6 + 14.5 + 30 * (cells + 1)


@pytest.mark.parametrize(
    ("lens", "pose", "least"),
    [
        pytest.param(NARROW, Pose((0.2, 0.1, 1.5), (0, 0, 560)), 1, id="17 px to a tile"),
        pytest.param(NARROW, Pose((1.0, 0, 0), (0, 0, 290)), 0.85, id="tilted by 57°"),
        pytest.param(NARROW, Pose((0.3, 0.2, 3.5), (110, 110, 260)), 0.2, id="mostly out of view"),
        pytest.param(WIDE, Pose((0.1, 0.1, 1.5), (0, 0, 75)), 0.95, id="across 120° of a fisheye"),
        pytest.param(WIDE, Pose((0.2, 0.9, 0.3), (90, 30, 90)), 0.9, id="at a fisheye's edge"),
    ],
)
def test_keypoints_are_where_the_lens_puts_them(marker, page, lens, pose, least):
    found = detect_board(marker, page.photograph(lens, pose))
    truth = lens.project(pose.transform(page.keypoints(found.cells, BOARD.columns, BOARD.rows)))
    error = np.linalg.norm(found.xy - truth, axis=1)
    assert least * BOARD.keypoints <= len(error) <= BOARD.keypoints
    assert np.sqrt(np.mean(error**2)) < 0.03 and error.max() < 0.12
    assert 0.6 < np.median(error / found.sigma) < 2.5


def test_both_sides_of_an_obstacle_are_found_and_nothing_under_it(marker, picture):
    picture[150:215] = 90
    found = detect_board(marker, picture)
    np.testing.assert_allclose(found.xy, head_on(found.cells), atol=0.03)
    v = found.xy[:, 1]
    assert (v < 150).sum() >= 25 and (v > 215).sum() >= 80 and not ((v > 135) & (v < 230)).any()


def test_a_wrong_tag_is_outvoted(marker, picture):
    picture[62:110, 62:110] = draw_tag(3, 3, 6)[..., None]
    found = detect_board(marker, picture)
    assert len(found.xy) == BOARD.keypoints
    np.testing.assert_allclose(found.xy, head_on(found.cells), atol=0.03)


def test_two_boards_are_not_mixed(marker, picture):
    found = detect_board(marker, np.hstack([picture, picture[:, :220]]))
    assert len(found.xy) == BOARD.keypoints
    np.testing.assert_allclose(found.xy, head_on(found.cells), atol=0.03)


def test_another_markers_board_gives_tags_and_no_keypoints(marker):
    found = detect_board(marker, Board(8, 8).draw(1 - marker.tile, 6))
    assert found.tags == 1 and len(found.xy) == 0


@pytest.mark.parametrize("shape", [(1, 1), (3, 2000), (200, 300)])
def test_a_photo_without_a_board_gives_nothing(marker, shape):
    found = detect_board(marker, np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8))
    assert found.tags == 0 and found.xy.shape == (0, 2)
