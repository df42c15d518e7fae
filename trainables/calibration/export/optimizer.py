"""Levenberg-Marquardt for another tool's model and the poses, under the monotonicity constraint."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import nnls
from scipy.spatial.transform import Rotation

from trainables.calibration.export.models import UNIFIED, Model
from trainables.calibration.export.monotonicity import MAX_VIOLATION, compute_margins
from trainables.lens.frames import Size

_RIDGE = 1e-2
"""Pixels per unit of a coefficient. Without it, a rational model's terms grow until they cancel."""
_PENALTY_WEIGHTS = (1e2, 1e4, 1e6)
"""Squared pixels per point and squared margin. Each applies if the previous left a violation."""
_MAX_ITERATIONS = 100
_MIN_RELATIVE_GAIN = 1e-5
_THIN_PRISM_INDICES = [12, 13, 14, 15]
_THIN_PRISM_GAIN = 1.02
"""The factor by which the thin prism must reduce the squared error of a tilted model."""


@dataclass(frozen=True, eq=False)
class Problem:
    points: np.ndarray
    """(frames, n, 3), before the poses are applied."""
    pixels: np.ndarray
    """(frames, n, 2)."""
    weights: np.ndarray
    """(frames, n) factors of the residuals, 0 for padding."""
    size: Size
    pose_dimension: int
    """6 for free poses, 3 for rotations only, and 0 for fixed poses."""
    has_square_pixels: bool = False
    has_fixed_principal_point: bool = False

    def select_frames(self, indices: Sequence[int]) -> Self:
        points, pixels, weights = (a[indices] for a in (self.points, self.pixels, self.weights))
        return replace(self, points=points, pixels=pixels, weights=weights)


class Solution(NamedTuple):
    values: np.ndarray
    poses: np.ndarray
    """(frames, 3, 4)."""
    squared_error: float
    """The weighted sum over all points, in squared pixels."""


class _Linearization(NamedTuple):
    solution: Solution
    gram: np.ndarray
    """(frames, k, k) products of the columns: pose Jacobian, value Jacobian, residual."""


def fit_poses(model: Model, problem: Problem, values: np.ndarray, poses: np.ndarray) -> Solution:
    """Return the least-squares poses for fixed `values`, starting from `poses`."""
    return _minimize(model, problem, values, poses, np.empty((len(values), 0)), 0)


def fit_model(
    model: Model, problem: Problem, values: np.ndarray, poses: np.ndarray
) -> Solution | None:
    """Return the least-squares monotonic `values` and `poses`, or None if none were found."""
    solution = _fit_monotonic(model, problem, values, poses, [])
    if len(model.initial_coefficients) < 14:
        return solution
    # The thin prism imitates a tilt of the sensor, so it stays zero unless the data require it.
    values = values.copy()
    values[_THIN_PRISM_INDICES] = 0
    reduced = _fit_monotonic(model, problem, values, poses, _THIN_PRISM_INDICES)
    if solution and reduced and reduced.squared_error > _THIN_PRISM_GAIN * solution.squared_error:
        return solution
    return reduced or solution


def _fit_monotonic(
    model: Model, problem: Problem, values: np.ndarray, poses: np.ndarray, fixed_indices: list[int]
) -> Solution | None:
    basis, fixed_indices = np.eye(len(values)), fixed_indices.copy()
    if problem.has_fixed_principal_point:
        fixed_indices += [2, 3]
    if problem.has_square_pixels:
        basis[1, 0] = 1
        fixed_indices.append(1)
    basis = np.delete(basis, fixed_indices, axis=1)
    for weight in _PENALTY_WEIGHTS:
        penalty_weight = weight * float(np.sum(problem.weights**2))
        solution = _minimize(model, problem, values, poses, basis, penalty_weight)
        values, poses, squared_error = solution
        margins, _ = compute_margins(model, values, problem.size)
        if math.isfinite(squared_error) and margins.min() > -MAX_VIOLATION:
            return solution
    return None


@np.errstate(all="ignore")  # A trial step may overflow, and is then rejected.
def _minimize(
    model: Model,
    problem: Problem,
    values: np.ndarray,
    poses: np.ndarray,
    basis: np.ndarray,
    penalty_weight: float,
) -> Solution:
    """Minimize over the poses and over `values + basis @ step`."""
    prior = np.concatenate([values[:4], model.initial_coefficients])
    ridge = np.where(np.arange(len(values)) < 4, 0, _RIDGE**2)

    def evaluate(
        values: np.ndarray, poses: np.ndarray
    ) -> tuple[float, _Linearization, np.ndarray, np.ndarray]:
        linearization = _linearize(model, problem, values, poses)
        margins, jacobian = np.empty(0), np.empty((0, len(values)))
        if penalty_weight:
            margins, jacobian = compute_margins(model, values, problem.size)
            if model is UNIFIED:  # ξ ≥ 0.
                margins = np.append(margins, values[-1])
                jacobian = np.vstack([jacobian, np.eye(len(values))[-1]])
        scale = math.sqrt(penalty_weight)
        margins, jacobian = scale * margins, scale * jacobian
        penalty = ridge @ (values - prior) ** 2 + np.sum(np.minimum(margins, 0) ** 2)
        return linearization.solution.squared_error + penalty, linearization, margins, jacobian

    cost, current, margins, margin_jacobian = evaluate(values, poses)
    damping, dimension = 1e-6, problem.pose_dimension
    for _ in range(_MAX_ITERATIONS):
        if not math.isfinite(cost) or damping > 1e6:
            break
        values, poses, _ = current.solution
        gram = current.gram * (1 + damping * np.eye(current.gram.shape[1]))
        pose_block = gram[:, :dimension, :dimension] + 1e-12 * np.eye(dimension)
        coupling = gram[:, :dimension, dimension:]
        eliminated = np.linalg.solve(pose_block, coupling)
        schur = (gram[:, dimension:, dimension:] - coupling.mT @ eliminated).sum(0)
        hessian = basis.T @ (schur[:-1, :-1] + np.diag(ridge + 1e-12)) @ basis
        gradient = basis.T @ (schur[:-1, -1] + ridge * (values - prior))
        step = basis @ _solve_penalized_step(hessian, gradient, margins, margin_jacobian @ basis)
        trial_values = values + step
        if model is UNIFIED:
            trial_values[-1] = max(trial_values[-1], 0)
        if not np.isfinite(step).all():
            break
        trial = evaluate(trial_values, _update_poses(poses, -eliminated @ np.append(step, 1)))
        gain = 1 - trial[0] / max(cost, 1e-30)
        if gain > 0:
            cost, current, margins, margin_jacobian = trial
        if abs(gain) < _MIN_RELATIVE_GAIN and (damping < 1e-5 or gain < 0):
            break
        damping = max(damping / 5, 1e-12) if gain > 0 else damping * 8
    return current.solution


def _linearize(
    model: Model, problem: Problem, values: np.ndarray, poses: np.ndarray
) -> _Linearization:
    rotated = problem.points @ poses[..., :3].mT
    points = (rotated + poses[:, None, :, 3]).reshape(-1, 3)
    pixels, value_jacobian, point_jacobian = model.project(values, points)
    rotation_jacobian = np.cross(rotated.reshape(-1, 1, 3), point_jacobian)
    pose_jacobian = np.dstack([rotation_jacobian, point_jacobian])[..., : problem.pose_dimension]
    columns = np.dstack([pose_jacobian, value_jacobian, pixels - problem.pixels.reshape(-1, 2)])
    columns *= problem.weights.reshape(-1, 1, 1)
    columns = columns.reshape(len(poses), -1, columns.shape[-1])
    gram = columns.mT @ columns
    return _Linearization(Solution(values, poses, float(gram[:, -1, -1].sum())), gram)


def _solve_penalized_step(
    hessian: np.ndarray, gradient: np.ndarray, margins: np.ndarray, jacobian: np.ndarray
) -> np.ndarray:
    """Minimize the quadratic model plus the squares of the linearized margins that are negative."""
    solved = np.linalg.solve(hessian, np.column_stack([gradient, jacobian.T]))
    step, responses = -solved[:, 0], solved[:, 1:]
    predicted = margins + jacobian @ step
    if not (predicted < 0).any():
        return step
    # The dual problem is a non-negative least-squares problem in one multiplier per margin.
    dual = jacobian @ responses
    eigenvalues, eigenvectors = np.linalg.eigh(np.nan_to_num(dual + dual.T) / 2)
    roots = np.sqrt(1 + eigenvalues.clip(0))
    target = np.nan_to_num(-(eigenvectors.T @ predicted) / roots)
    multipliers, _ = nnls(roots[:, None] * eigenvectors.T, target, maxiter=1000)
    return step + responses @ multipliers


def _update_poses(poses: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Apply (frames, pose_dimension) steps: a rotation vector, and then a translation."""
    steps = np.pad(steps, ((0, 0), (0, 6 - steps.shape[1])))
    rotations = Rotation.from_rotvec(steps[:, :3]).as_matrix() @ poses[..., :3]
    return np.dstack([rotations, poses[..., 3] + steps[:, 3:]])
