"""mrcal's splined stereographic model, which can hold any smooth lens.

A ray at θ off axis has u = 2 tan(θ / 2), and lands at f·(u + Δ(u)) + c. Δ is a cubic B-spline on a
square grid of knots, which reaches one knot past the stated field of view on each side.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.interpolate import NdBSpline
from scipy.sparse.linalg import spsolve

from trainables.calibration.export.lens_fit import Samples

_KNOTS = 30
_STIFFNESS = 1e-3
"""It carries the surface on where there are no samples."""


class SplineModel(NamedTuple):
    max_angle: float = math.radians(140)
    min_angle: float = 0
    """Both as in `Model`."""


class Spline(NamedTuple):
    values: list[float]
    """fx, fy, cx, cy, and then the control points."""
    project: Callable[[np.ndarray], np.ndarray]
    """(n, 3) unit rays → (n, 2) pixels."""
    layout: str
    """The suffix of mrcal's model name that describes the knots."""


def fit_spline(samples: Samples, matrix: np.ndarray) -> Spline:
    """Fit the control points to `samples`, with the (3, 3) camera `matrix` fixed."""
    focal, centre = matrix.diagonal()[:2], matrix[:2, 2]
    u = _stereographic(samples.rays)
    degrees = math.ceil(math.degrees(4 * math.atan(1.02 * np.abs(u).max() / 2)))
    spacing = 4 * math.tan(math.radians(degrees) / 4) / (_KNOTS - 3)
    knots = spacing * (np.arange(-2, _KNOTS + 2) - (_KNOTS - 1) / 2)

    def design(u: np.ndarray) -> sparse.csr_array:
        rows = NdBSpline.design_matrix(u[:, ::-1].copy(), (knots, knots), 3)
        rows.resize(len(u), _KNOTS**2)
        return rows

    weights, line = samples.weights[:, None], sparse.eye_array(_KNOTS)
    third = sparse.csr_array(np.diff(np.eye(_KNOTS), 3, axis=0))
    bending = sparse.vstack([sparse.kron(third, line), sparse.kron(line, third)]) * _STIFFNESS
    basis, target = design(u) * weights, ((samples.pixels - centre) / focal - u) * weights
    control = spsolve((basis.T @ basis + bending.T @ bending).tocsc(), basis.T @ target)

    def project(rays: np.ndarray) -> np.ndarray:
        u = _stereographic(rays)
        return focal * (u + design(u) @ control) + centre

    values = np.concatenate([focal, centre, control.ravel()]).tolist()
    return Spline(values, project, f"_order=3_Nx={_KNOTS}_Ny={_KNOTS}_fov_x_deg={degrees}")


def _stereographic(rays: np.ndarray) -> np.ndarray:
    return 2 * rays[:, :2] / (1 + rays[:, 2:])
