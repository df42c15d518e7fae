"""The boards that a synthetic camera looks at."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

_SQUARE = 60
"""Dots along a square or a tile."""
_CIRCLE_RADIUS = 0.3
"""As a fraction of the distance between the centres of nearest neighbours."""
_GAMMA = 2.2
"""Of a picture, which `Studio` decodes."""


@dataclass(frozen=True, eq=False)
class Target:
    picture: np.ndarray
    """(h, w) uint8, with a white margin of one square."""
    cells: np.ndarray
    """(n, 2) each keypoint's place, in squares."""
    origin: np.ndarray
    """(2,) the dot of the picture at which the cell (0, 0) lies."""

    @classmethod
    def of(cls, kind: str, columns: int, rows: int, marker: Path | None = None) -> Self:
        if kind == "learned":
            return cls.learned(columns, rows, marker)
        return cls.charuco(columns, rows) if kind == "charuco" else cls.chessboard(columns, rows)

    @classmethod
    def chessboard(cls, columns: int, rows: int) -> Self:
        """From the number of inner corners."""
        squares = (np.indices((rows + 1, columns + 1)).sum(0) % 2 * 255).astype(np.uint8)
        picture = squares.repeat(_SQUARE, 0).repeat(_SQUARE, 1)
        return cls._on_paper(picture, _lattice(columns, rows), np.full(2, _SQUARE))

    @classmethod
    def charuco(cls, columns: int, rows: int) -> Self:
        """From the number of squares."""
        from cv2 import aruco

        markers = aruco.getPredefinedDictionary(aruco.DICT_4X4_1000)
        board = aruco.CharucoBoard((columns, rows), 1, 0.7, markers)
        picture = board.generateImage((columns * _SQUARE, rows * _SQUARE))
        return cls._on_paper(picture, _lattice(columns - 1, rows - 1), np.full(2, _SQUARE))

    @classmethod
    def aprilgrid(cls, columns: int, rows: int, spacing: float = 0.3) -> Self:
        """Kalibr's layout, from the number of tags. A tag's side is one square.

        `cells` counts from the top left, whereas tag 0 is at the bottom left.
        """
        from cv2 import aruco

        tags = aruco.getPredefinedDictionary(aruco.DICT_APRILTAG_36h11)
        # Along each axis, a gap alternates with the 10 bits of a tag.
        bits = np.ones((11 * rows + 1, 11 * columns + 1))
        bits[::11, ::11] = 0
        for tag_id, (column, row) in enumerate(_lattice(columns, rows)):
            top, left = 11 * (rows - 1 - row) + 1, 11 * column + 1
            tag = aruco.generateImageMarker(tags, tag_id, 10, borderBits=2)
            bits[top : top + 10, left : left + 10] = tag[::-1, ::-1] / 255
        y_overlaps, x_overlaps = (
            _compute_dot_overlaps(np.resize([spacing, *[0.1] * 10], count)) for count in bits.shape
        )
        picture = _encode_gamma(1 - y_overlaps @ (1 - bits) @ x_overlaps.T)
        indices = _lattice(2 * columns, 2 * rows)
        cells = indices // 2 * (1 + spacing) + indices % 2
        return cls._on_paper(picture, cells, np.full(2, spacing * _SQUARE))

    @classmethod
    def circles(cls, columns: int, rows: int, *, asymmetric: bool = False) -> Self:
        """OpenCV's layout, from the number of circles per row and the number of rows."""
        cells = _lattice(columns, rows)
        radius = _CIRCLE_RADIUS * _SQUARE
        if asymmetric:
            cells[:, 0] = 2 * cells[:, 0] + cells[:, 1] % 2
            radius *= np.sqrt(2)
        steps = np.arange(_SQUARE) - (_SQUARE - 1) / 2
        disc = _encode_gamma((np.hypot(steps, steps[:, None]) - radius + 0.5).clip(0, 1))
        picture = np.full(_SQUARE * (cells.max(0)[::-1] + 1), 255, np.uint8)
        for x, y in _SQUARE * cells:
            picture[y : y + _SQUARE, x : x + _SQUARE] = disc
        return cls._on_paper(picture, cells, np.full(2, _SQUARE / 2))

    @classmethod
    def learned(cls, columns: int, rows: int, marker: Path | None = None) -> Self:
        """From the number of tiles, as `parfocal board` prints them."""
        from trainables.marker import load_marker
        from trainables.marker.board import Board
        from trainables.marker.tags import MODULES_PER_TILE, SPACING

        board, module = Board(columns, rows), _SQUARE // MODULES_PER_TILE
        picture = board.draw(load_marker(marker).tile, module).mean(-1).round().astype(np.uint8)
        cells = _lattice(columns, rows) - board.first_tag
        whole_tags = cells // SPACING * SPACING + board.first_tag < [columns - 2, rows - 2]
        tagged = ((cells >= 0) & (cells % SPACING < 2) & whole_tags).all(1)
        origin = module + _SQUARE * np.add(board.first_tag, 0.5)
        return cls._on_paper(picture, cells[~tagged], origin)

    @classmethod
    def _on_paper(cls, picture: np.ndarray, cells: np.ndarray, origin: np.ndarray) -> Self:
        """`origin` counts from the picture's edge."""
        return cls(np.pad(picture, _SQUARE, constant_values=255), cells, origin + _SQUARE - 0.5)

    @property
    def points(self) -> np.ndarray:
        """(n, 3) the keypoints, from -1 to 1 along the longer side."""
        dots = np.column_stack([self.origin + _SQUARE * self.cells, np.ones(len(self.cells))])
        return dots @ np.linalg.inv(self.to_dots).T * [1, 1, 0]

    def in_squares(self, pose: np.ndarray) -> np.ndarray:
        """A (3, 4) pose of `points` as one of `cells`."""
        unit, middle = self.to_dots[0, 0] / _SQUARE, (self.to_dots[:2, 2] - self.origin) / _SQUARE
        return np.column_stack([pose[:, :3], unit * pose[:, 3] - pose[:, :2] @ middle])

    @property
    def to_dots(self) -> np.ndarray:
        """(3, 3) from (x, y, 1) on the board to the picture."""
        low, high = (self.origin + _SQUARE * end for end in (self.cells.min(0), self.cells.max(0)))
        unit, (x, y) = (high - low).max() / 2, (low + high) / 2
        return np.array([[unit, 0, x], [0, unit, y], [0, 0, 1]])


def _compute_dot_overlaps(widths: np.ndarray) -> np.ndarray:
    """Return the (dots, n) fraction of each dot in each of n intervals, `widths` squares wide."""
    edges = _SQUARE * np.append(0, widths.cumsum())
    return np.diff((edges - np.arange(np.ceil(edges[-1]))[:, None]).clip(0, 1))


def _encode_gamma(white_fraction: np.ndarray) -> np.ndarray:
    return (255 * white_fraction.clip(0, 1) ** (1 / _GAMMA)).round().astype(np.uint8)


def _lattice(columns: int, rows: int) -> np.ndarray:
    return np.indices((rows, columns))[::-1].reshape(2, -1).T
