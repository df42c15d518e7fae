"""Fit another tool's model to the rays of a lens, and measure its distance from the lens."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from trainables.calibration.export.models import UNIFIED, Model
from trainables.calibration.export.optimizer import Problem, Solution, fit_model, fit_poses
from trainables.lens import Lens

_FIT_CELL_COUNT, _CHECK_CELL_COUNT = 80, 151
_UNTRUSTED_WEIGHT = 0.02
_IDENTITY_POSES = np.eye(3, 4)[None]


class Samples(NamedTuple):
    rays: np.ndarray
    """(n, 3) unit vectors."""
    pixels: np.ndarray
    """(n, 2)."""
    weights: np.ndarray
    """(n,), 1 where the lens is trusted."""


class LensError(NamedTuple):
    rms: float
    worst: float
    """Both in pixels, where the lens is trusted."""
    rotation: list[float]
    """The rotation vector from the lens's camera frame to the model's, in radians."""


class LensFitter:
    def __init__(self, lens: Lens) -> None:
        self.lens = lens
        fx, fy, cx, cy = lens.base.parameters[:4].tolist()
        self.has_square_pixels = fx == fy
        # A fitted coordinate has full precision, unlike one from --principal-point.
        self.has_fixed_principal_point = (cx, cy) == (round(cx, 6), round(cy, 6))

    @cached_property
    def max_angle(self) -> float:
        """The largest trusted angle off axis, in radians."""
        return math.acos(self._trusted_samples.rays[:, 2].min())

    def sample_rays(self, max_angle: float, cell_count: int = _FIT_CELL_COUNT) -> Samples:
        """Return a grid over the trusted region, and over the rest up to `max_angle` radians."""
        pixels = self.lens.plane.grid(cell_count).flatten(0, 1).numpy()
        rays, trusted = self.lens.unproject(pixels), self.lens.trusted(pixels)
        mask = trusted | (rays[:, 2] > math.cos(max_angle))
        return Samples(rays[mask], pixels[mask], np.where(trusted, 1, _UNTRUSTED_WEIGHT)[mask])

    def create_problem(
        self, points: np.ndarray, pixels: np.ndarray, weights: np.ndarray
    ) -> Problem:
        """Return a problem with free poses that keeps the constraints which the lens satisfies."""
        constraints = self.has_square_pixels, self.has_fixed_principal_point
        return Problem(points, pixels, weights, self.lens.size, 6, *constraints)

    def create_initial_values(self, model: Model) -> np.ndarray:
        values = np.append(self.lens.base.parameters[:4].numpy(), model.initial_coefficients)
        if model is UNIFIED:
            values[:2] *= 1 + values[-1]
        return values

    def fit(self, model: Model, samples: Samples, *, rotate: bool) -> Solution | None:
        """Fit `model` to `samples`. With `rotate`, its camera frame may differ from the lens's."""
        problem = self.create_problem(*(array[None] for array in samples))
        problem = replace(problem, pose_dimension=3 if rotate else 0)
        return fit_model(model, problem, self.create_initial_values(model), _IDENTITY_POSES)

    def estimate_rotation(self, model: Model, values: np.ndarray) -> np.ndarray:
        """Return the (3, 3) rotation of the lens's rays that brings `model` closest to the lens."""
        problem = self.create_problem(*(array[None, ::7] for array in self._trusted_samples))
        problem = replace(problem, pose_dimension=3)
        return fit_poses(model, problem, values, _IDENTITY_POSES).poses[0, :, :3]

    def measure_error(
        self, project: Callable[[np.ndarray], np.ndarray], rotation: np.ndarray
    ) -> LensError:
        """Compare the lens with `project`, (n, 3) → (n, 2), applied after the (3, 3) `rotation`."""
        rays, pixels, _ = self._trusted_samples
        errors = np.linalg.norm(project(rays @ rotation.T) - pixels, axis=-1)
        rotation_vector = Rotation.from_matrix(rotation).as_rotvec().tolist()
        return LensError(math.sqrt(np.mean(errors**2)), float(errors.max()), rotation_vector)

    @cached_property
    def _trusted_samples(self) -> Samples:
        return self.sample_rays(0, _CHECK_CELL_COUNT)
