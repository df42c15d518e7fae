"""Other tools' parametric lens models, with their Jacobians."""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from trainables.geometry import pinhole


class Projection(NamedTuple):
    pixels: np.ndarray
    """(n, 2)."""
    value_jacobian: np.ndarray
    """(n, 2, value count)."""
    point_jacobian: np.ndarray
    """(n, 2, 3)."""


class Model(NamedTuple):
    """Its `values` are fx, fy, cx, cy, and then the coefficients in OpenCV's order."""

    project: Callable[[np.ndarray, np.ndarray], Projection]
    """From `values` and (n, 3) points in the camera frame."""
    initial_coefficients: tuple[float, ...]
    max_angle: float = math.radians(89)
    """The tool has no pixel for a ray that is this many radians off axis."""
    min_angle: float = 0
    """The model is not chosen by default for a lens that covers fewer radians off axis."""


def create_brown_model(coefficient_count: int) -> Model:
    """Return OpenCV's pinhole model with its first 4, 5, 8, 12 or 14 coefficients."""
    return Model(project_brown, (0.0,) * coefficient_count)


def project_brown(values: np.ndarray, points: np.ndarray) -> Projection:
    zeros, matrix = np.zeros(3), pinhole(*values[:4])
    pixels, jacobian = cv2.projectPoints(points, zeros, zeros, matrix, values[4:])
    jacobian = jacobian.reshape(len(points), 2, -1)
    return Projection(pixels[:, 0], jacobian[..., 6:], jacobian[..., 3:6])


def project_fisheye(values: np.ndarray, points: np.ndarray) -> Projection:
    """Evaluate OpenCV's fisheye model, continued past 90° so that a fold there can be detected."""
    focal, coefficients = values[:2], values[4:]
    x, y, z = points.T
    axis_distance = np.sqrt(x * x + y * y + 1e-24)
    direction = points[:, :2] / axis_distance[:, None]
    angle = np.arctan2(axis_distance, z)
    even_powers = np.cumprod(np.tile(angle[:, None] ** 2, 4), axis=1)
    radius = angle * (1 + even_powers @ coefficients)
    slope = 1 + even_powers @ (coefficients * [3, 5, 7, 9])
    distorted = direction * radius[:, None]

    value_jacobian = np.zeros((len(points), 2, 8))
    value_jacobian[:, [0, 1], [0, 1]] = distorted
    value_jacobian[:, [0, 1], [2, 3]] = 1
    value_jacobian[..., 4:] = (focal * direction * angle[:, None])[..., None] * even_powers[:, None]
    radius_gradient = np.column_stack([direction * z[:, None], -axis_distance])
    radius_gradient *= (slope / (axis_distance**2 + z * z))[:, None]
    point_jacobian = direction[..., None] * radius_gradient[:, None]
    tangential = np.eye(2) - direction[..., None] * direction[:, None]
    point_jacobian[..., :2] += tangential * (radius / axis_distance)[:, None, None]
    pixels = focal * distorted + values[2:4]
    return Projection(pixels, value_jacobian, focal[:, None] * point_jacobian)


def project_unified(values: np.ndarray, points: np.ndarray) -> Projection:
    """Evaluate Mei's model: a pinhole at ξ, the last value, behind the unit sphere's centre."""
    distance = np.linalg.norm(points, axis=1, keepdims=True)
    shifted = project_brown(values[:-1], points + distance * [0, 0, values[-1]])
    z_jacobian = shifted.point_jacobian[..., 2:]
    return Projection(
        shifted.pixels,
        np.concatenate([shifted.value_jacobian, z_jacobian * distance[:, None]], axis=-1),
        shifted.point_jacobian + z_jacobian * (values[-1] * points / distance)[:, None],
    )


FISHEYE = Model(project_fisheye, (0.0,) * 4)
UNIFIED = Model(project_unified, (0.0,) * 4 + (1.0,), math.radians(135), math.radians(60))
