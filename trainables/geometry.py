"""Directions, rotations and rigid motions. A pose is a (3, 4) [R | t] from object to camera."""

import bisect
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor


def cross_matrix(vector: Tensor) -> Tensor:
    """The matrix that takes the cross product with `vector`: (..., 3) → (..., 3, 3)."""
    x, y, z = vector.unbind(-1)
    zero = torch.zeros_like(x)
    return torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], -1).unflatten(-1, (3, 3))


def rotation(axis_angle: Tensor) -> Tensor:
    """The rotation about `axis_angle` by its length in radians: (..., 3) → (..., 3, 3)."""
    return torch.linalg.matrix_exp(cross_matrix(axis_angle))


def nearest_rotation(matrix: Tensor) -> Tensor:
    """The rotation closest to `matrix` in the Frobenius norm: (..., 3, 3) → (..., 3, 3)."""
    u, _, vh = torch.linalg.svd(matrix)
    handedness = torch.linalg.det(u @ vh)[..., None, None]
    return torch.cat([u[..., :2], u[..., 2:] * handedness], -1) @ vh


def transform(poses: Tensor, points: Tensor) -> Tensor:
    """Points in the camera frame: (..., 3, 4), (..., n, 3) → (..., n, 3)."""
    return points @ poses[..., :3].mT + poses[..., None, :, 3]


def nudge(poses: Tensor, change: Tensor) -> Tensor:
    """Poses turned about the object's origin by `change[:3]` and moved by `change[3:]`."""
    turned = rotation(change[..., :3]) @ poses[..., :3]
    return torch.cat([turned, poses[..., 3:] + change[..., 3:, None]], -1)


def angle_between(a: Tensor, b: Tensor) -> Tensor:
    """Angle in radians between the lines along `a` and `b`: (..., 3), (..., 3) → (...)."""
    a, b = torch.broadcast_tensors(a, b)
    # arccos of the dot product cannot resolve less than 0.028° in float32.
    return torch.atan2(torch.linalg.cross(a, b).norm(dim=-1), (a * b).sum(-1).abs())


def pinhole(fx: float, fy: float, cx: float, cy: float) -> np.ndarray:
    """The (3, 3) camera matrix, in pixels."""
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], dtype=float)


def centred_pinhole(focal: float, width: int, height: int) -> np.ndarray:
    """The (3, 3) matrix of a camera whose optical axis meets the centre of the image."""
    return pinhole(focal, focal, (width - 1) / 2, (height - 1) / 2)


def focal_for(degrees: float, pixels: int) -> float:
    """In pixels, for a field of view of `degrees` across `pixels`."""
    return pixels / 2 / math.tan(math.radians(degrees) / 2)


def shortest_focal(fits: Callable[[float], bool], least: float) -> float:
    """The focal length of the widest pinhole view that `fits`, to half a percent."""
    focals = (least * 1.005 ** np.arange(1500)).tolist()
    return focals[bisect.bisect_left(focals, True, hi=len(focals) - 1, key=fits)]


def off_axis(points: Tensor) -> Tensor:
    """Angle in radians from the optical axis: (..., 3) → (...)."""
    return torch.atan2(points[..., :2].norm(dim=-1), points[..., 2])


def local_frame(direction: Tensor) -> Tensor:
    """Rows e₁, e₂, v of a frame that turns with the image: (..., 3) unit → (..., 3, 3).

    v is the direction or its opposite, whichever points forward; e₁ is the tangent there towards
    the optical axis, and e₂ = v × e₁.
    """
    v = torch.where(direction[..., 2:] < 0, -direction, direction)
    x, y, z = v.unbind(-1)
    azimuth = torch.atan2(y, x)
    towards = torch.stack([-z * azimuth.cos(), -z * azimuth.sin(), torch.hypot(x, y)], -1)
    return torch.stack([towards, torch.linalg.cross(v, towards), v], -2)


def turn(direction: Tensor, step: Tensor) -> Tensor:
    """A unit direction moved along e₁ and e₂ of its local frame: (..., 3), (..., 2) → (..., 3)."""
    moved = torch.nn.functional.pad(step, (0, 1), value=1)[..., None, :] @ local_frame(direction)
    return torch.nn.functional.normalize(moved[..., 0, :], dim=-1)
