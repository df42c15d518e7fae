"""Single squares of a chessboard, from which the rest of it can be numbered."""

import cv2
import numpy as np

from trainables.calibration.boards.corners import WINDOW_LIMITS, refine_in_windows, rescale_pixels
from trainables.calibration.boards.local_maps import (
    build_lattice,
    compute_border_distances,
    sample_image,
)

SQUARE_CORNERS = build_lattice(2, 2)
"""The order of a square's corners."""
_STEPS = np.array([-0.25, -0.15, 0.15, 0.3, 0.5, 0.7, 0.85, 1.15, 1.25])
_X, _Y = (grid.ravel() for grid in np.meshgrid(_STEPS, _STEPS))
_BILINEAR_WEIGHTS = np.column_stack([(1 - _X) * (1 - _Y), _X * (1 - _Y), (1 - _X) * _Y, _X * _Y])
_SIGNS = (-1) ** (np.floor(_X) + np.floor(_Y))
_TEMPLATE = (_SIGNS - _SIGNS.mean()) / np.linalg.norm(_SIGNS - _SIGNS.mean())
_MIN_AREA = 40
_MAX_CANDIDATE_COUNT = 400


def correlate_squares(gray: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Return the (n,) normalized correlation of `gray` with a chessboard about (n, 4, 2) `squares`.

    It is positive for a light square, and near 0 for a quadrilateral that spans several squares.
    """
    samples = sample_image(gray, _BILINEAR_WEIGHTS @ squares)
    samples -= samples.mean(1, keepdims=True)
    return samples @ _TEMPLATE / (np.linalg.norm(samples, axis=1) + 1e-6)


def list_grid_squares(pixels: np.ndarray, columns: int, rows: int) -> np.ndarray:
    """Return the (n, 4, 2) squares between the row-major corners `pixels` of a grid."""
    return pixels[(build_lattice(columns - 1, rows - 1)[:, None] + SQUARE_CORNERS) @ [1, columns]]


def detect_dark_squares(gray: np.ndarray, small: np.ndarray) -> np.ndarray:
    """Return (n, 4, 2) candidates in `gray`: the dark convex quadrilaterals of its copy `small`."""
    quads = []
    for block_fraction, erosion in ((0.3, 1), (0.1, 1), (0.3, 3)):
        block_side = max(3, int(block_fraction * max(small.shape)) | 1)
        mask = cv2.adaptiveThreshold(
            small, 255, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY_INV, block_side, 3
        )
        mask = cv2.erode(mask, np.ones((2 * erosion + 1,) * 2))  # Separates touching squares.
        for contour in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
            if (area := cv2.contourArea(contour)) < _MIN_AREA:
                continue
            polygon = cv2.approxPolyDP(contour, 0.04 * cv2.arcLength(contour, True), True)
            if len(polygon) == 4 and cv2.isContourConvex(polygon):
                quad = polygon[[0, 1, 3, 2], 0]
                growth = 2 * (erosion + 0.5) / np.sqrt(area)
                quads.append((area, quad + growth * (quad - quad.mean(0))))
    if not quads:
        return np.zeros((0, 4, 2))
    quads.sort(key=lambda entry: -entry[0])
    squares = np.stack([quad for _, quad in quads[:_MAX_CANDIDATE_COUNT]])
    squares = rescale_pixels(squares, small, gray).clip(0, np.subtract(gray.shape[::-1], 1))
    sides = np.linalg.norm(squares - squares[:, [1, 3, 0, 2]], axis=-1).min(1)
    windows = (sides / 4).round().clip(*WINDOW_LIMITS).astype(int).repeat(4)
    corners = refine_in_windows(gray, squares.reshape(-1, 2), windows)
    is_inside = compute_border_distances(gray, corners) > windows + 1
    return corners.reshape(-1, 4, 2)[is_inside.reshape(-1, 4).all(1)]
