"""Bundle adjustment: Gauss-Newton on a lens, with the poses eliminated by Schur complement."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from trainables.geometry import nudge, off_axis, transform
from trainables.lens.frames import Frames
from trainables.lens.lens import Lens
from trainables.lens.parametric import PARAMETERS, SHARED_FOCAL
from trainables.lens.poses import by_pose, damp, pointwise_jacobians, residuals

_NO_DAMPING = 1e-12  # Only enough to keep a direction that the frames leave open from failing.


@dataclass(frozen=True, eq=False)
class Bundle:
    """A lens and the (frames, 3, 4) poses that together explain some frames."""

    frames: Frames
    lens: Lens
    poses: Tensor

    @cached_property
    def residuals(self) -> Tensor:
        return residuals(self.lens, self.frames, self.poses)

    @cached_property
    def cost(self) -> float:
        return float(self.frames.squared(self.residuals).sum())

    @property
    def points(self) -> Tensor:
        """(frames, n, 3) corners in the camera frame."""
        return transform(self.poses, self.frames.board)

    @property
    def parameters(self) -> Tensor:
        return self.lens.base.parameters

    def take(self, frames: Sequence[int]) -> Self:
        return replace(self, frames=self.frames.take(frames), poses=self.poses[list(frames)])

    def moved(self, parameters: Tensor, poses: Tensor) -> Self | None:
        """The bundle with these in place, or None if its lens would fold among the corners."""
        reach = float(off_axis(transform(poses, self.frames.board)).max())
        base = replace(self.lens.base, parameters=parameters).covering(reach)
        return replace(self, lens=replace(self.lens, base=base), poses=poses) if base else None

    def state(self) -> dict[str, Any]:
        return {"lens": self.lens.state(), "poses": self.poses}

    @classmethod
    def from_state(cls, state: dict[str, Any], frames: Frames) -> Self:
        device = frames.pixels.device
        return cls(frames, Lens.from_state(state["lens"], device), state["poses"].to(device))


class Linearization:
    """The residuals of a bundle, to first order in its unknowns.

    The unknowns are the `free` parameters; then (3, k) weights by which a (frames, n, k) `warp`
    moves the corners on the board; then (2, k) by which a (frames, n, k) `basis` shifts u and v.
    """

    def __init__(
        self,
        bundle: Bundle,
        free: Sequence[str],
        *,
        warp: Tensor | None = None,
        basis: Tensor | None = None,
    ) -> None:
        frames, points = bundle.frames, bundle.points
        pixels, by_point, by_parameter = differentiate(bundle.lens, points)
        miss = pixels - frames.pixels
        seen = frames.residual_scales[..., None, None]
        by_nudge = by_pose(by_point, points, bundle.poses) * seen
        dense = [miss[..., None], by_parameter @ build_parameter_basis(free).to(miss)]
        if warp is not None:
            by_corner = by_point @ bundle.poses[:, None, :, :3]
            dense.append((by_corner[..., None] * warp[:, :, None, None]).flatten(-2))
        self._dense = torch.cat(dense, -1) * seen
        self._basis = miss[..., :0] if basis is None else basis * seen[..., 0]

        pose = by_nudge.flatten(1, 2)
        self._pose_normal = pose.mT @ pose
        shifts = [by_nudge[:, :, axis].mT @ self._basis for axis in (0, 1)]
        self._coupling = torch.cat([pose.mT @ self._dense.flatten(1, 2), *shifts], -1)

    def quadratic(self, frames: slice = slice(None), damping: float = _NO_DAMPING) -> Tensor:
        """The Q for which [1, δ] Q [1, δ]ᵀ is the cost of `frames` after a change δ and a refit."""
        dense, basis = self._dense[frames].flatten(0, 1), self._basis[frames].flatten(0, 1)
        gram = basis.T @ basis  # u and v share the basis, which saves seven eighths of the work.
        normal = torch.block_diag(dense.flatten(0, 1).T @ dense.flatten(0, 1), gram, gram)
        cross = torch.cat([dense[:, axis].T @ basis for axis in (0, 1)], -1)
        width = dense.shape[-1]
        normal[:width, width:], normal[width:, :width] = cross, cross.T
        coupling = self._coupling[frames]
        follow = torch.linalg.solve_ex(damp(self._pose_normal[frames], damping), coupling).result
        return normal - coupling.flatten(0, 1).T @ follow.flatten(0, 1)

    def folds(self, most: int) -> Tensor:
        """The quadratics of up to `most` interleaved groups of frames, stacked."""
        count = min(most, len(self._dense))
        return torch.stack([self.quadratic(slice(i, None, count)) for i in range(count)])

    def pose_change(self, change: Tensor, damping: float = _NO_DAMPING) -> Tensor:
        """The (frames, 6) nudges that go with a change of the unknowns."""
        pull = self._coupling @ _lift(change)
        return -torch.linalg.solve_ex(damp(self._pose_normal, damping), pull).result


def differentiate(lens: Lens, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The pixels of (..., 3) points, and their Jacobians by the points and by the parameters."""
    points = points.detach().requires_grad_()
    parameters = lens.base.parameters.expand(*points.shape[:-1], -1).clone().requires_grad_()
    with torch.enable_grad():
        pixels = lens.with_parameters(parameters).forward(points)
        by_point, by_parameter = pointwise_jacobians(pixels, points, parameters)
    return pixels.detach(), by_point, by_parameter


def build_parameter_basis(free: Sequence[str]) -> Tensor:
    """Return d(parameters) / d(unknowns named in `free`), shape (len(PARAMETERS), len(free))."""
    basis = torch.zeros(len(PARAMETERS), len(free), dtype=torch.float64)
    for column, unknown in enumerate(free):
        for name in ("fx", "fy") if unknown == SHARED_FOCAL else (unknown,):
            basis[PARAMETERS.index(name), column] = 1
    return basis


def update_parameters(parameters: Tensor, free: Sequence[str], change: Tensor) -> Tensor:
    """Return `parameters` after a (len(free),) `change` of the unknowns named in `free`."""
    return parameters + build_parameter_basis(free).to(change) @ change


def minimize(quadratic: Tensor, damping: float = _NO_DAMPING) -> Tensor:
    """The change at which each (..., 1 + k, 1 + k) quadratic is least: (..., k), NaN if none."""
    factor, failed = torch.linalg.cholesky_ex(damp(quadratic[..., 1:, 1:], damping))
    change = -torch.cholesky_solve(quadratic[..., 1:, :1], factor)[..., 0]
    return change.masked_fill(failed[..., None] > 0, torch.nan)


def cross_validate(folds: Tensor, penalty: Tensor | float = 0) -> Tensor:
    """Each fold's cost under the fit to all the others, with a `penalty` quadratic added."""
    return cost_after(folds, minimize(folds.sum(0) + penalty - folds))


def cost_after(quadratic: Tensor, change: Tensor) -> Tensor:
    """(..., 1 + k, 1 + k), (..., k) → (...), which is huge where the change is NaN."""
    lifted = _lift(change)
    costs = (lifted[..., None, :] @ quadratic @ lifted[..., None])[..., 0, 0]
    return costs.nan_to_num(1e100, 1e100).abs()


def adjust(bundle: Bundle, free: Sequence[str], iterations: int = 50) -> Bundle:
    """Levenberg-Marquardt on the `free` parameters and the poses, until the cost stops falling."""
    damping = 1e-9
    for _ in range(iterations):
        linear = Linearization(bundle, free)
        while True:
            change = minimize(linear.quadratic(damping=damping), damping)
            parameters = update_parameters(bundle.parameters, free, change)
            moved = bundle.moved(
                parameters, nudge(bundle.poses, linear.pose_change(change, damping))
            )
            if moved and moved.cost < bundle.cost:
                break
            damping *= 100
            if damping > 1e3:
                return bundle
        bundle, gain = moved, bundle.cost - moved.cost
        if gain < 1e-4 * bundle.cost + 1e-10:
            break
        damping = max(damping / 30, _NO_DAMPING)
    return bundle


def _lift(change: Tensor) -> Tensor:
    return torch.nn.functional.pad(change, (1, 0), value=1)
