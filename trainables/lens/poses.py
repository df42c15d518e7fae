"""Where the board was in each frame, for a lens that is given."""

import torch
from torch import Tensor

from trainables.geometry import cross_matrix, nearest_rotation, nudge, transform
from trainables.lens.frames import Frames
from trainables.lens.lens import Lens

_CORNERS_TO_START = 48


def residuals(lens: Lens, frames: Frames, poses: Tensor) -> Tensor:
    """Projected minus seen pixels: (..., frames, 3, 4) → (..., frames, n, 2)."""
    return lens.forward(transform(poses, frames.board)) - frames.pixels


def held_out_residuals(lens: Lens, frames: Frames) -> Tensor:
    """What is left at each corner when the lens is frozen and only the poses are fitted."""
    return residuals(lens, frames, locate(lens, frames))


def locate(lens: Lens, frames: Frames) -> Tensor:
    """The (frames, 3, 4) least-squares poses, from no guess."""
    few = frames.thinned(_CORNERS_TO_START)
    guesses = refine(lens, few, guess(lens.inverse(few.pixels), few), iterations=10)
    return refine(lens, frames, best_of(lens, few, guesses))


def best_of(lens: Lens, frames: Frames, candidates: Tensor) -> Tensor:
    """Each frame's best pose: (candidates, frames, 3, 4) → (frames, 3, 4)."""
    errors = frames.squared(residuals(lens, frames, candidates)).nan_to_num(torch.inf)
    return candidates.take_along_dim(errors.argmin(0)[None, :, None, None], 0)[0]


def guess(rays: Tensor, frames: Frames) -> Tensor:
    """Linear (candidates, frames, 3, 4) poses from the (frames, n, 3) rays of the corners.

    Working on rays, and not on an image plane, is what lets a board lie past 90° off axis. The
    candidates are the pose of the best plane through the corners, the same tilted the other way,
    which looks alike from afar, and for a target that is not flat its full projection matrix.
    """
    middle = frames.board.mean(1, keepdim=True)
    _, extent, axes = torch.linalg.svd(frames.board - middle, full_matrices=False)
    axes = axes * torch.linalg.det(axes)[:, None, None]
    spread = extent[:, :1, None] / frames.board.shape[1] ** 0.5
    local = (frames.board - middle) @ axes.mT / spread

    x, y, origin = _direct_linear_transform(rays, local[..., :2]).unbind(-1)
    flat = nearest_rotation(torch.stack([x, y, torch.linalg.cross(x, y)], -1))
    origin = origin / (x.norm(dim=-1) * y.norm(dim=-1)).sqrt().clamp(min=1e-12)[:, None]
    sight = torch.nn.functional.normalize(origin, dim=-1)[..., None]
    mirrored = (flat - 2 * sight @ (sight.mT @ flat)) * flat.new_tensor([1, 1, -1])
    candidates = [(flat, origin), (mirrored, origin)]
    if (extent[:, 2] > 1e-3 * extent[:, 0]).any():
        solid = _direct_linear_transform(rays, local)
        scale = torch.linalg.svdvals(solid[..., :3]).mean(-1, keepdim=True).clamp(min=1e-12)
        candidates.append((nearest_rotation(solid[..., :3]), solid[..., 3] / scale))

    poses = [(turn @ axes, shift[..., None] * spread) for turn, shift in candidates]
    return torch.stack([torch.cat([turn, shift - turn @ middle.mT], -1) for turn, shift in poses])


def refine(lens: Lens, frames: Frames, poses: Tensor, iterations: int = 50) -> Tensor:
    """Levenberg-Marquardt on each of the (..., frames, 3, 4) poses alone."""
    errors = frames.squared(residuals(lens, frames, poses))
    damping = torch.full_like(errors, 1e-6)
    for _ in range(iterations):
        points = transform(poses, frames.board).requires_grad_()
        with torch.enable_grad():
            pixels = lens.forward(points)
            (by_point,) = pointwise_jacobians(pixels, points)
        scales = frames.residual_scales[..., None]
        jacobian = (by_pose(by_point, points.detach(), poses) * scales[..., None]).flatten(-3, -2)
        miss = ((pixels.detach() - frames.pixels) * scales).flatten(-2)
        gradient = (jacobian.mT @ miss[..., None])[..., 0]
        change = -torch.linalg.solve_ex(damp(jacobian.mT @ jacobian, damping), gradient).result
        if not (-(change * gradient).sum(-1) > 1e-7 * errors + 1e-16).any():
            break
        moved = nudge(poses, change.nan_to_num(0, 0, 0))
        moved_errors = frames.squared(residuals(lens, frames, moved))
        better = moved_errors < errors
        poses = torch.where(better[..., None, None], moved, poses)
        errors = torch.where(better, moved_errors, errors)
        damping = torch.where(better, damping / 10, damping * 30)
    return poses


def pointwise_jacobians(pixels: Tensor, *inputs: Tensor) -> list[Tensor]:
    """(..., 2, k) for (..., 2) pixels that each depend on their own row of a (..., k) input."""
    rows = [torch.autograd.grad(c.sum(), inputs, retain_graph=True) for c in pixels.unbind(-1)]
    return [torch.stack(pair, -2) for pair in zip(*rows, strict=True)]


def by_pose(by_point: Tensor, points: Tensor, poses: Tensor) -> Tensor:
    """The (..., n, 2, 6) Jacobian for `nudge`, from the (..., n, 2, 3) one for the points."""
    lever = (points - poses[..., None, :, 3])[..., None, :]
    return torch.cat([torch.linalg.cross(lever, by_point), by_point], -1)


def damp(normal: Tensor, damping: Tensor | float) -> Tensor:
    """Marquardt's damping: (..., k, k) normal matrices with their diagonals grown by a share."""
    share, damped = torch.as_tensor(damping, dtype=normal.dtype).to(normal), normal.clone()
    damped.diagonal(dim1=-2, dim2=-1).mul_(1 + share[..., None])
    return damped


def _direct_linear_transform(rays: Tensor, points: Tensor) -> Tensor:
    """The (frames, 3, d + 1) matrices that take (frames, n, d) points along their rays."""
    lifted = torch.nn.functional.pad(points, (0, 1), value=1)
    equations = (cross_matrix(rays)[..., None] * lifted[:, :, None, None]).flatten(3).flatten(1, 2)
    matrix = torch.linalg.eigh(equations.mT @ equations).eigenvectors[..., 0].unflatten(1, (3, -1))
    ahead = (lifted @ matrix.mT * rays).sum((1, 2)) > 0
    return torch.where(ahead[:, None, None], matrix, -matrix)
