"""A plain chessboard, whole or partly visible."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np
from scipy.spatial import KDTree

from trainables.calibration.boards.corners import convert_to_grayscale, refine_corners
from trainables.calibration.boards.junctions import JunctionGrid
from trainables.calibration.boards.local_maps import (
    LocalMaps,
    build_lattice,
    compute_border_distances,
)
from trainables.calibration.boards.squares import (
    SQUARE_CORNERS,
    correlate_squares,
    detect_dark_squares,
    list_grid_squares,
)
from trainables.lens.photometric.patterns import CHESSBOARD
from trainables.marker.template import Pattern

_WINDOW_FRACTION = 0.25
_MIN_SQUARE_CORRELATION = 0.7
_MIN_SEED_CORRELATION = 0.85
_MAX_SEED_COUNT = 6
_MIN_PARTIAL_CORNERS = 12
_GROWTH_MARGIN = 40
"""Squares by which a region may grow past its seed, in addition to the board's longer side."""


class _Region(NamedTuple):
    """Connected corners, in a right-handed numbering whose minimum x and y are 0."""

    points: np.ndarray
    pixels: np.ndarray

    @property
    def extent(self) -> np.ndarray:
        """The number of columns and rows."""
        return self.points.max(0) + 1

    def detect_board_edges(self, gray: np.ndarray) -> np.ndarray:
        """Return whether the pattern ends inside the image, (2, 2) by axis and low or high side."""
        edges = np.zeros((2, 2), bool)
        for axis, side in np.ndindex(2, 2):
            outermost = self.points[self.points[:, axis] == side * (self.extent[axis] - 1)]
            beyond = outermost + (2 * side - 1) * np.eye(2)[axis]
            maps = LocalMaps.fit(self.points, self.pixels, beyond)
            margins = _WINDOW_FRACTION * np.linalg.norm(maps.jacobians, axis=1).min(1)
            edges[axis, side] = (compute_border_distances(gray, maps.origin_pixels) > margins).any()
        return edges


@dataclass
class Chessboard:
    columns: int
    rows: int
    """Of inner corners."""
    absent: str = "too few corners of the chessboard were found"
    pattern: Pattern = CHESSBOARD

    def find(self, photo: np.ndarray) -> np.ndarray:
        gray, small = convert_to_grayscale(photo)
        region = self._detect_region(gray, small)
        if region is None or not self._can_contain(region):
            return np.zeros((0, 4))
        size = np.array([self.columns, self.rows])
        x, y = region.points.T
        rotated = _Region(np.column_stack([y, x.max() - x]), region.pixels)

        def rate_orientation(candidate: _Region) -> tuple[bool, int, int]:
            """Prefer a fit, then edges where the board has them, then parallel longer sides."""
            is_too_short = candidate.detect_board_edges(gray).all(1) & (candidate.extent < size)
            return all(candidate.extent <= size), -is_too_short.sum(), candidate.extent @ size

        region = max(region, rotated, key=rate_orientation)
        # An edge of the board fixes the offset along its axis. The lens does not depend on it.
        low_edge, high_edge = region.detect_board_edges(gray).T
        slack = size - region.extent
        points = region.points + np.select([low_edge, high_edge], [0, slack], slack // 2)
        return np.hstack([points, region.pixels])[np.lexsort(points.T)]

    def as_seen(self, photos: Iterable[np.ndarray]) -> Self:
        other_sizes = []
        for photo in photos:
            gray, small = convert_to_grayscale(photo)
            region = self._detect_region(gray, small)
            if region is None:
                continue
            if sorted(region.extent) == sorted([self.columns, self.rows]):
                return self
            if not self._can_contain(region) or region.detect_board_edges(gray).all():
                other_sizes.append(sorted(region.extent.tolist(), reverse=self.columns > self.rows))
        if not other_sizes:
            return self
        columns, rows = max(other_sizes, key=lambda size: (other_sizes.count(size), np.prod(size)))
        raise ValueError(
            f"the photos show a chessboard of {columns}x{rows} inner corners, and not "
            f"{self.columns}x{self.rows}. Count the corners where four squares meet, not the "
            f"squares: --board chessboard:{columns}x{rows}."
        )

    def _can_contain(self, region: _Region) -> bool:
        return bool((np.sort(region.extent) <= sorted([self.columns, self.rows])).all())

    def _detect_region(self, gray: np.ndarray, small: np.ndarray) -> _Region | None:
        """Return the whole board if OpenCV detects it, or else the largest visible part."""
        size = self.columns, self.rows
        margin = max(size) + _GROWTH_MARGIN
        flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_FAST_CHECK
        found, corners = cv2.findChessboardCorners(small, size, flags=flags)
        if not found:  # This detector is slower, and tolerates more blur and distortion.
            flags = cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_EXHAUSTIVE
            found, corners = cv2.findChessboardCornersSB(small, size, flags=flags)
        squares = np.zeros((0, 4, 2))
        if found:
            points = build_lattice(*size)
            pixels = refine_corners(gray, small, corners.reshape(-1, 2), _WINDOW_FRACTION)
            squares = list_grid_squares(pixels, *size)
            # `findChessboardCornersSB` can skip corners, so each square is verified.
            if (abs(correlate_squares(gray, squares)) > _MIN_SQUARE_CORRELATION).all():
                region = _grow_region(gray, points, pixels, margin)
                # Less than a row of further junctions is clutter, and not a larger board.
                if len(region.points) < len(points) + min(size):
                    return _grow_region(gray, points, pixels, 0)
                return region
        squares = np.concatenate([squares, detect_dark_squares(gray, small)])
        return _grow_largest_region(gray, squares, margin)


def _grow_largest_region(gray: np.ndarray, squares: np.ndarray, margin: int) -> _Region | None:
    """Grow regions from the best of the (n, 4, 2) candidate `squares`, and return the largest."""
    if not len(squares):
        return None
    correlations = abs(correlate_squares(gray, squares))
    order = np.argsort(-correlations)
    squares = squares[order[correlations[order] > _MIN_SEED_CORRELATION]]
    regions: list[_Region] = []
    while len(squares) and len(regions) < _MAX_SEED_COUNT:
        regions.append(_grow_region(gray, SQUARE_CORNERS, squares[0], margin))
        distances = KDTree(regions[-1].pixels).query(squares[:, 0])[0]
        squares = squares[distances > np.linalg.norm(squares[:, 0] - squares[:, 3], axis=1) / 4]
    regions = [r for r in regions if len(r.points) >= _MIN_PARTIAL_CORNERS and min(r.extent) >= 3]
    return max(regions, key=lambda region: len(region.points), default=None)


def _grow_region(gray: np.ndarray, points: np.ndarray, pixels: np.ndarray, margin: int) -> _Region:
    """Add the junctions within `margin` squares to a row-major grid of `points` and `pixels`."""
    size = points.max(0) + 1
    polarity = np.sign(correlate_squares(gray, list_grid_squares(pixels, *size)[:1]))
    if np.linalg.det(pixels[[1, size[0]]] - pixels[0]) < 0:
        points = np.column_stack([size[0] - 1 - points[:, 0], points[:, 1]])
        polarity *= (-1) ** size[0]
    columns, rows = size + 2 * margin
    lattice = build_lattice(columns, rows)
    seeds = np.full(lattice.shape, np.nan)
    seeds[(points + margin) @ [1, columns]] = pixels
    grid = JunctionGrid(lattice, polarity * (-1) ** lattice.sum(1), _WINDOW_FRACTION)
    grown = grid.grow_region(gray, seeds)
    found = np.isfinite(grown[:, 0])
    return _Region(lattice[found] - lattice[found].min(0), grown[found])
