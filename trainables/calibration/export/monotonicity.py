"""The constraint that a model's distortion is monotonic out to the corners of the image."""

import numpy as np

from trainables.calibration.export.models import FISHEYE, UNIFIED, Model
from trainables.lens.frames import Size

MAX_VIOLATION = 0.01
"""A margin above minus this value is still monotonic, because the two limits below have slack."""
_MIN_SLOPE = 0.15
"""Focal lengths per radian. An equidistant lens has 1, and a pinhole more."""
_CORNER_RADIUS_FACTOR = 1.02
_AZIMUTH_COUNT, _ANGLE_COUNT = 12, 120
_DIFFERENCE_STEP = 1e-7


def compute_margins(model: Model, values: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """Return one margin per azimuth, and the margins' Jacobian with respect to `values`.

    A margin is positive if the image radius grows with the angle off axis until it passes the
    image's farthest corner. It is continuous in `values`, so an optimizer can follow it.
    """
    max_angle = 0.99 * np.pi if model is FISHEYE else model.max_angle
    angles = np.linspace(0, max_angle, _ANGLE_COUNT)
    azimuths = np.linspace(0, 2 * np.pi, _AZIMUTH_COUNT, endpoint=False)
    directions = np.column_stack([np.cos(azimuths), np.sin(azimuths)])
    rays = np.empty((_AZIMUTH_COUNT, _ANGLE_COUNT, 3))
    rays[..., :2], rays[..., 2] = directions[:, None] * np.sin(angles)[:, None], np.cos(angles)
    pixels, jacobian, _ = model.project(values, rays.reshape(-1, 3))

    # Row 0 is at `values`, and row i + 1 has a finite-difference step in value i.
    steps = _DIFFERENCE_STEP * np.eye(len(values) + 1, len(values), -1)
    stepped = values + steps
    focal, centre = stepped[:, :2], stepped[:, 2:4]
    stepped_pixels = pixels + (steps @ jacobian.reshape(-1, len(values)).T).reshape(
        len(steps), -1, 2
    )
    offsets = stepped_pixels.reshape(-1, *rays.shape[:2], 2) - centre[:, None, None]
    radii = (offsets @ (directions / focal[:, None])[..., None])[..., 0]
    corner = np.maximum(centre + 0.5, np.subtract(size, 0.5) - centre) / focal
    corner_radius = _CORNER_RADIUS_FACTOR * np.linalg.norm(corner, axis=1)

    slopes = np.diff(radii) / angles[1]
    if model not in (FISHEYE, UNIFIED) and len(values) >= 12:
        # A pole that a zero almost cancels would lie between two samples of the slope.
        powers = np.tan(angles[1:]) ** np.array([[2], [4], [6]])
        slopes = np.minimum(slopes, (1 + stepped[:, 9:12] @ powers)[:, None])
    slope_margins = np.minimum.accumulate(slopes, axis=-1) - _MIN_SLOPE
    radius_margins = np.maximum.accumulate(radii[..., 1:], -1) / corner_radius[:, None, None] - 1
    if model in (FISHEYE, UNIFIED):  # A circular image ends before the corners.
        radius_margins[..., -1] = np.maximum(radius_margins[..., -1], 1)
    margins = _interpolate_crossing(slope_margins, radius_margins)
    return margins[0], (margins[1:] - margins[0]).T / _DIFFERENCE_STEP


def _interpolate_crossing(decreasing: np.ndarray, increasing: np.ndarray) -> np.ndarray:
    """Return the maximum over the last axis of the minimum of two piecewise linear functions."""
    gaps = decreasing - increasing
    index = ((gaps > 0).sum(-1, keepdims=True) - 1).clip(0, gaps.shape[-1] - 2)
    indices = np.concatenate([index, index + 1], -1)
    gap, lower, upper = (np.take_along_axis(a, indices, -1) for a in (gaps, increasing, decreasing))
    fraction = (gap[..., 0] / np.maximum(gap[..., 0] - gap[..., 1], 1e-30)).clip(0, 1)
    weights = np.stack([1 - fraction, fraction], -1)
    return np.minimum((lower * weights).sum(-1), (upper * weights).sum(-1))
