"""Photos of a chessboard or a ChArUco board through a known camera, rendered by OpenCV alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

Pose = tuple[np.ndarray, np.ndarray]
"""rvec and tvec, of a board whose origin is its middle and whose unit is a square."""

_SQUARE = 60
"""Pixels in a board's picture."""


def chessboard(columns: int, rows: int) -> np.ndarray:
    """Its picture, from the number of inner corners."""
    squares = np.indices((rows + 1, columns + 1)).sum(0) % 2 * 255
    return np.kron(squares, np.ones((_SQUARE, _SQUARE))).astype(np.uint8)


def charuco(columns: int, rows: int, dictionary: int, *, legacy: bool = False) -> np.ndarray:
    markers = cv2.aruco.getPredefinedDictionary(dictionary)
    board = cv2.aruco.CharucoBoard((columns, rows), 1, 0.7, markers)
    board.setLegacyPattern(legacy)
    return board.generateImage((columns * _SQUARE, rows * _SQUARE))


def poses(count: int, *, tilt: float = 0.6, spread: float = 1, seed: int = 0) -> Iterator[Pose]:
    """For a board of about 10 × 7 squares. `spread` is how much of the image it visits."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        distance = rng.uniform(16, 22)
        place = np.append(spread * rng.uniform(-1, 1, 2) * [0.3, 0.2], 1) * distance
        yield rng.uniform(-1, 1, 3) * [tilt, tilt, 0.4], place


@dataclass(frozen=True)
class Camera:
    width: int = 640
    height: int = 480

    @property
    def matrix(self) -> np.ndarray:
        focal = 0.82 * self.width
        return np.array([[focal, 0, 0.51 * self.width], [0, focal, 0.49 * self.height], [0, 0, 1]])

    @property
    def distortion(self) -> np.ndarray:
        return np.array([-0.22, 0.07, 5e-4, -3e-4, 0])

    def project(self, points: np.ndarray, pose: Pose | None = None) -> np.ndarray:
        turn, place = pose or np.zeros((2, 3))
        return cv2.projectPoints(points, turn, place, self.matrix, self.distortion)[0][:, 0]

    def photograph(self, picture: np.ndarray, pose: Pose, seed: int = 0) -> np.ndarray:
        """Grey, with a white margin around the board, and some blur and noise."""
        page = np.pad(picture, _SQUARE, constant_values=255)
        to_board = np.diag([1 / _SQUARE, 1 / _SQUARE, 1])
        to_board[:2, 2] = -np.subtract(page.shape[::-1], 1) / 2 / _SQUARE
        to_plane = np.column_stack([cv2.Rodrigues(pose[0])[0][:, :2], pose[1]]) @ to_board
        x, y = cv2.split(cv2.perspectiveTransform(self._plane, np.linalg.inv(to_plane)))
        fine = cv2.remap(page, x, y, cv2.INTER_LINEAR, borderValue=(110,)).astype(np.float32)
        photo = cv2.resize(fine, (self.width, self.height), interpolation=cv2.INTER_AREA)
        noise = np.random.default_rng(seed).normal(20, 2, photo.shape)
        return (0.8 * cv2.GaussianBlur(photo, (0, 0), 0.8) + noise).clip(0, 255).astype(np.uint8)

    @cached_property
    def _plane(self) -> np.ndarray:
        """Where four rays of each pixel meet z = 1."""
        x, y = np.meshgrid(*((np.arange(2 * n) - 0.5) / 2 for n in (self.width, self.height)))
        pixels = np.stack([x, y], -1).astype(np.float32)
        plane = cv2.undistortPoints(
            pixels.reshape(-1, 1, 2),
            self.matrix,
            self.distortion,
            criteria=(cv2.TERM_CRITERIA_COUNT, 30, 0),
        )
        return plane.reshape(pixels.shape)
