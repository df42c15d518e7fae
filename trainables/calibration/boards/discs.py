"""The projected centres of a grid's circles.

The centroid of a circle's image is not the image of its centre: perspective and distortion magnify
one side more than the other. So each circle is resampled into board coordinates, where it is round,
and its centroid there is projected back.
"""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree

from trainables.calibration.boards.local_maps import (
    LocalMaps,
    compute_border_distances,
    sample_image,
)

_PATCH_RADIUS = 0.53
"""Lengths here are in pitches: the distance between the centres of nearest neighbours."""
_STEPS = np.linspace(-_PATCH_RADIUS, _PATCH_RADIUS, 81)
_SQUARE = np.stack(np.meshgrid(_STEPS, _STEPS), -1).reshape(-1, 2)
_OFFSETS = _SQUARE[np.linalg.norm(_SQUARE, axis=1) <= _PATCH_RADIUS]
_DISTANCES = np.linalg.norm(_OFFSETS, axis=1)
_BACKGROUND = _DISTANCES > 0.47
_INTERIOR = _DISTANCES < 0.05
_PLANE = np.column_stack([np.ones(len(_OFFSETS)), _OFFSETS])
_DEAD_ZONE = 0.25
"""The fraction of the contrast, at either end, that is treated as noise."""
_LINEAR_LIGHT = 255 * np.linspace(0, 1, 256, dtype=np.float32) ** 2.2
_ITERATIONS = 3
_MAX_AXIS_RATIO = 1.25
_MAX_RADIUS_ERROR = 0.2
_MAX_CENTRE_OFFSET = 0.05
_MIN_VALID_FRACTION = 0.85


class Discs(NamedTuple):
    centres: np.ndarray
    """(n, 2) pixels."""
    valid: np.ndarray
    """(n,) whether the circle is round, of the usual size, and where its neighbours imply."""
    radius: float
    """In pitches."""
    is_dark: bool


def compute_pitch(points: np.ndarray) -> float:
    """Return the smallest distance between two of (n, 2) `points`."""
    return float(KDTree(points).query(points, [2])[0].min())


def measure_discs(gray: np.ndarray, points: np.ndarray, centroids: np.ndarray) -> Discs | None:
    """Measure the circles at (n, 2) board `points`, whose blobs in `gray` have these `centroids`.

    Returns None if they are not round in board coordinates, as when `points` is misnumbered.
    """
    points, centres = points / compute_pitch(points), centroids
    # Blur is symmetric about an edge in linear light, and not in gamma-encoded values.
    linear = cv2.LUT(gray, _LINEAR_LIGHT)
    homography = _fit_base_homography(points, centroids)
    for _ in range(_ITERATIONS):
        residuals = centres - cv2.perspectiveTransform(points[None], homography)[0]
        maps = LocalMaps.fit(points, residuals, points, degree=4, ridge_scale=0.01)
        pixels = cv2.perspectiveTransform(points[:, None] + _OFFSETS, homography)
        pixels += maps.project_offsets(_OFFSETS)
        patches = sample_image(linear, pixels)
        lighting = patches[:, _BACKGROUND] @ np.linalg.pinv(_PLANE[_BACKGROUND]).T @ _PLANE.T
        is_dark = bool(np.median((patches - lighting)[:, _INTERIOR]) < 0)
        contrast = 1 - patches / lighting.clip(1e-3) if is_dark else patches - lighting
        contrast /= contrast[:, _INTERIOR].mean(1, keepdims=True).clip(1e-3)
        coverage = ((contrast - _DEAD_ZONE) / (1 - 2 * _DEAD_ZONE)).clip(0, 1)
        weights = coverage / coverage.sum(1, keepdims=True).clip(1e-6)
        offsets = weights @ _OFFSETS
        centres = cv2.perspectiveTransform((points + offsets)[None], homography)[0]
        centres += maps.project_offsets(offsets[:, None])[:, 0]

    deviations = _OFFSETS - offsets[:, None]
    minor, major = np.linalg.eigvalsh(deviations.mT * weights[:, None] @ deviations).T
    radii = _PATCH_RADIUS * np.sqrt(coverage.mean(1))
    radius = float(np.median(radii))
    valid = (major < _MAX_AXIS_RATIO**2 * minor) & (
        abs(radii - radius) < _MAX_RADIUS_ERROR * radius
    )
    valid &= np.linalg.norm(offsets, axis=1) < _MAX_CENTRE_OFFSET
    if valid.mean() < _MIN_VALID_FRACTION:
        return None
    valid &= ~((compute_border_distances(gray, pixels) < 0) & (coverage > 0.5)).any(1)
    return Discs(centres, valid, radius, is_dark)


def _fit_base_homography(points: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Return the (3, 3) map to which the local polynomials are added.

    The board's homography models strong perspective better than polynomials do. Through a fisheye
    it can add more curvature than it removes, and then the identity is returned.
    """

    def compute_misfit(homography: np.ndarray) -> float:
        residuals = pixels - cv2.perspectiveTransform(points[None], homography)[0]
        maps = LocalMaps.fit(points, residuals, points, degree=3)
        return float(np.linalg.norm(maps.origin_pixels - residuals))

    homography, _ = cv2.findHomography(points, pixels)
    return np.eye(3) if homography is None else min(np.eye(3), homography, key=compute_misfit)
