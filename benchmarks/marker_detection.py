"""Detection in a 2-megapixel photo of 300 tiles, beside OpenCV on a like chessboard."""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree

from benchmarks.marker_accuracy import rms
from benchmarks.marker_scene import Fisheye, Page, Pose
from trainables.marker import load_marker
from trainables.marker.board import Board
from trainables.marker.detection import detect_board
from trainables.marker.printing import write_pdf

BOARD, TILE_MM, PAPER = Board(15, 22), 12.0, (210.0, 297.0)
LENS, POSE = Fisheye(1632, 1224, 1300), Pose((0.3, 0.2, 1.5), (0, 0, 250))


def main() -> None:
    marker = load_marker()
    with tempfile.TemporaryDirectory() as folder:
        write_pdf(Path(folder, "board.pdf"), BOARD, marker.tile, TILE_MM, PAPER)
        page = Page(Path(folder, "board.pdf"), dpi=600)
    photo = page.photograph(LENS, POSE)
    found = detect_board(marker, photo)
    truth = LENS.project(POSE.transform(page.keypoints(found.cells, BOARD.columns, BOARD.rows)))
    ours = _seconds(lambda: detect_board(marker, photo))
    print(f"marker: {len(truth)} keypoints in {ours:.2f} s, {rms(found.xy, truth):.4f} px RMS")

    corners, pattern = _print_chessboard(page)
    grey = cv2.cvtColor(page.photograph(LENS, POSE), cv2.COLOR_RGB2GRAY)
    truth = LENS.project(POSE.transform(corners))
    for name, flags in (("default", 0), ("accurate", cv2.CALIB_CB_ACCURACY)):
        peer = _seconds(lambda: cv2.findChessboardCornersSB(grey, pattern, flags=flags))  # noqa: B023
        xy = cv2.findChessboardCornersSB(grey, pattern, flags=flags)[1].reshape(-1, 2)
        print(
            f"findChessboardCornersSB, {name}: {len(xy)} corners in {peer:.2f} s, "
            f"{rms(xy, truth[KDTree(truth).query(xy)[1]]):.4f} px RMS; "
            f"the marker takes {ours / peer:.1f}× as long"
        )


def _print_chessboard(page: Page) -> tuple[np.ndarray, tuple[int, int]]:
    """Put a chessboard in place of the board. Returns its inner corners, and their pattern."""
    square, pattern = round(TILE_MM * page.dots_per_mm[0]), (BOARD.columns, BOARD.rows - 1)
    squares = np.indices((pattern[1] + 1, pattern[0] + 1)).sum(0) % 2 * 255
    picture = np.kron(squares, np.ones((square, square), int))
    top, left = np.subtract(page.picture.shape, picture.shape) // 2
    page.picture[:] = 255
    page.picture[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
    dots = (np.indices(pattern).reshape(2, -1).T + 1) * square + [left, top]
    return dots / page.dots_per_mm - page.size / 2, pattern


def _seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(7):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


if __name__ == "__main__":
    main()
