"""Symmetric and asymmetric circle grids, which have to be whole in each photo."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from scipy.spatial import KDTree

from trainables.calibration.boards.corners import convert_to_grayscale, rescale_pixels
from trainables.calibration.boards.discs import measure_discs
from trainables.calibration.boards.local_maps import LocalMaps, build_lattice
from trainables.lens.photometric.patterns import DISC
from trainables.marker.template import Pattern

_MAX_BLOB_COUNT_RATIO = 4
"""Blobs per circle. The time that `findCirclesGrid` takes grows steeply with the clutter."""


@dataclass
class CircleGrid:
    """As in OpenCV, circle j of row i is at (j, i), or at (2j + i % 2, i) if `asymmetric`."""

    columns: int
    """Circles per row."""
    rows: int
    asymmetric: bool = False
    absent: str = "the whole circle grid was not found"
    pattern: Pattern = DISC

    @property
    def points(self) -> np.ndarray:
        """(n, 2) board coordinates, in row-major order."""
        x, y = build_lattice(self.columns, self.rows).T
        return np.column_stack([2 * x + y % 2 if self.asymmetric else x, y])

    def find(self, photo: np.ndarray) -> np.ndarray:
        gray, small = convert_to_grayscale(photo)
        for image in (small, 255 - small):
            blobs = _detect_blobs(image, self.columns * self.rows)
            for points, centroids in self._iter_numberings(blobs):
                discs = measure_discs(gray, points, rescale_pixels(centroids, small, gray))
                if discs is not None:
                    rows = np.hstack([points, discs.centres])[discs.valid]
                    return rows[np.lexsort(rows[:, :2].T)]
        return np.zeros((0, 4))

    def as_seen(self, photos: Iterable[np.ndarray]) -> Self:
        """Return the board with the side order that `photos` show."""
        swapped = replace(self, columns=self.rows, rows=self.columns)
        other_kinds = [replace(board, asymmetric=not self.asymmetric) for board in (self, swapped)]
        seen_kind = None
        for photo in photos:
            for board in (self, swapped):
                if len(board.find(photo)):
                    return board
            seen_kind = seen_kind or next((b for b in other_kinds if len(b.find(photo))), None)
        if seen_kind:
            kind, name = (
                ("an asymmetric", "acircles")
                if seen_kind.asymmetric
                else ("a symmetric", "circles")
            )
            raise ValueError(
                f"the photos show {kind} circle grid. "
                f"Use --board {name}:{seen_kind.columns}x{seen_kind.rows}."
            )
        return self

    def _iter_numberings(self, blobs: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield candidates for the (n, 2) board coordinates and pixels of the grid in `blobs`."""
        if len(blobs) < self.columns * self.rows:
            return
        kind = cv2.CALIB_CB_ASYMMETRIC_GRID if self.asymmetric else cv2.CALIB_CB_SYMMETRIC_GRID
        parameters = cv2.CirclesGridFinderParameters()
        all_flags = kind | cv2.CALIB_CB_CLUSTERING, kind
        for view, flags in itertools.product(_iter_views(blobs), all_flags):
            try:
                found, ordered = cv2.findCirclesGrid(
                    view.astype(np.float32)[:, None],
                    (self.columns, self.rows),
                    flags=flags,
                    blobDetector=None,  # type: ignore[call-overload]
                    parameters=parameters,
                )
            except cv2.error:  # Degenerate blob sets fail its assertions.
                continue
            if not found:
                continue
            points, centroids = (
                self.points,
                blobs[KDTree(view).query(ordered.reshape(-1, 2))[1], :2],
            )
            is_mirrored = (
                np.linalg.det(LocalMaps.fit(points, centroids, points).jacobians).sum() < 0
            )
            if is_mirrored and (self.rows % 2 or not self.asymmetric):
                points[:, 1] = self.rows - 1 - points[:, 1]
            yield points, centroids


def _detect_blobs(image: np.ndarray, circle_count: int) -> np.ndarray:
    """Return the (n, 3) centroid x and y and the diameter of dark elliptical blobs."""
    parameters = cv2.SimpleBlobDetector.Params()
    parameters.minThreshold, parameters.maxThreshold, parameters.thresholdStep = 15, 245, 15
    parameters.minArea, parameters.maxArea = 9, image.size / circle_count
    parameters.minDistBetweenBlobs = 3
    parameters.minInertiaRatio, parameters.minConvexity = 0.04, 0.9
    normalized = cv2.normalize(image, np.empty_like(image), 0, 255, cv2.NORM_MINMAX)
    keypoints = cv2.SimpleBlobDetector.create(parameters).detect(normalized)
    keypoints = sorted(keypoints, key=lambda keypoint: -keypoint.size)
    blobs = [(*keypoint.pt, keypoint.size) for keypoint in keypoints]
    return np.reshape(blobs[: _MAX_BLOB_COUNT_RATIO * circle_count], (-1, 3))


def _iter_views(blobs: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the (n, 2) centroids of `blobs`, then with less perspective, then also rotated.

    `findCirclesGrid` assumes nearly parallel rows, and depends on their direction.
    """
    yield blobs[:, :2]
    # On a plane, a blob's diameter to the power 2/3 is an affine function of its position.
    centred = blobs[:, :2] - np.median(blobs[:, :2], axis=0)
    design, scales = np.column_stack([centred, np.ones(len(blobs))]), blobs[:, 2] ** (2 / 3)
    weights = np.ones(len(blobs))
    for _ in range(10):  # Reweighting approximates least absolute deviations, to ignore clutter.
        fitted = design @ np.linalg.lstsq(design * weights[:, None], scales * weights)[0]
        weights = (abs(fitted - scales) + 0.01) ** -0.5
    rectified = centred / (fitted / np.median(fitted)).clip(0.3)[:, None]
    for degrees in (0, 30, 60):
        rotated = rectified @ cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]
        yield rotated - rotated.min(0)
