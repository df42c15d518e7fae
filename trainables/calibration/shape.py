"""The true shape of a printed board: bent, and stretched by its printer."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from trainables.lens import poses
from trainables.lens.averaging import MAX_AXIS_SHIFT
from trainables.lens.bundle import (
    Bundle,
    Linearization,
    cost_after,
    cross_validate,
    minimize,
    update_parameters,
)
from trainables.lens.frames import Frames
from trainables.lens.lens import Lens

_DEGREES = torch.tensor([(i, j) for i in range(9) for j in range(9 - i) if i + j])
"""(k, 2) of the Chebyshev polynomials in x and y that move a corner along each axis."""
_PRIORS = list(itertools.product((3e-4, 1e-3, 3e-3, 1e-2, 3e-2), (0.4, 0.7)))
"""How far a term may move corners, as a share of the board's spread, and its fall by degree."""
_FOLDS = 12
_LEAST_GAIN = 0.1
"""The share of the held-out cost that a shape has to save."""
_NOMINAL_LOSS = 0.04
"""The share by which the lens may raise the held-out cost on the nominal board, at worst."""


@dataclass(frozen=True, eq=False)
class Shape:
    low: Tensor
    high: Tensor
    """(2,) the board's extent."""
    may_turn: bool
    """A plain chessboard's numbering can turn by 180° from one frame to the next."""
    weights: Tensor
    """(3, k)."""

    def basis(self, board: Tensor) -> Tensor:
        """(..., 3) corners → (..., k)."""
        xy = (2 * board[..., :2] - self.low - self.high) / (self.high - self.low).clamp(min=1e-9)
        return (xy.clamp(-1, 1).acos()[..., None, :] * _DEGREES.to(xy)).cos().prod(-1)

    def bow(self, frames: Frames) -> float:
        """From the board's lowest point to its highest, as a share of its longer side."""
        flat = frames.board[frames.seen]
        height, plane = self.basis(flat) @ self.weights[2:].T, pad(flat[:, :2], (0, 1), value=1)
        height = height - plane @ torch.linalg.lstsq(plane, height).solution
        return float((height.max() - height.min()) / (self.high - self.low).max())

    def held_out_residuals(self, lens: Lens, frames: Frames) -> Tensor:
        """As on the nominal board, with each frame's numbering taken whichever way fits better."""
        ways = [self.weights, self.weights * _turned(self.weights)][: 1 + self.may_turn]
        boards = (frames.board + self.basis(frames.board) @ weights.T for weights in ways)
        misses = torch.stack(
            [poses.held_out_residuals(lens, replace(frames, board=board)) for board in boards]
        )
        return misses.take_along_dim(frames.squared(misses).argmin(0)[None, :, None, None], 0)[0]


def learn_shape(bundle: Bundle, free: Sequence[str]) -> tuple[Lens, Shape | None]:
    """The board's shape if it helps on held-out frames, and the lens that goes with it.

    A lens that is fitted to the nominal board takes in some of the bend. It gives back as much of
    that as it can while it serves the nominal board as well as before.
    """
    frames, count = bundle.frames, len(free)
    xy = frames.board[frames.seen][:, :2]
    whole = len(xy.unique(dim=0)) == int(frames.seen.sum(1).max())
    shape = Shape(xy.amin(0), xy.amax(0), whole, xy.new_zeros(3, len(_DEGREES)))
    each = Linearization(bundle, free, warp=shape.basis(frames.board)).folds(len(frames))
    noise = bundle.cost / (2 * len(xy)) + 1e-12
    penalties = [_penalty(noise, *prior, count).to(xy) for prior in _PRIORS]
    if shape.may_turn:
        signs = pad(_turned(shape.weights).flatten(), (1 + count, 0), value=1)
        each = _numbered_alike(each, signs, penalties[len(penalties) // 2])
    folds = torch.stack([each[i::_FOLDS].sum(0) for i in range(min(_FOLDS, len(each)))])
    flat = folds[:, : 1 + count, : 1 + count]
    penalty = min(penalties, key=lambda penalty: float(cross_validate(folds, penalty).sum()))
    nominal = cross_validate(flat)
    if not cross_validate(folds, penalty).sum() < (1 - _LEAST_GAIN) * nominal.sum() - 1e-6:
        return bundle.lens, None

    total = folds.sum(0) + penalty
    alone, joint = minimize(flat.sum(0) - flat), minimize(total - folds)[:, :count]
    towards = minimize(total)[:count] - minimize(flat.sum(0))
    change, lens = torch.zeros_like(towards), bundle.lens
    # With the thin-prism terms free, a shift of the principal point rotates the camera frame.
    max_shift = MAX_AXIS_SHIFT * math.hypot(*frames.size) if "s1" in free else math.inf
    for share in (1, 0.75, 0.5, 0.25):
        parameters = update_parameters(bundle.parameters, free, share * towards)
        if (parameters - bundle.parameters)[2:4].norm() > max_shift:
            continue
        loss = cost_after(flat, alone.lerp(joint, share)) - nominal
        harmless = loss.mean() + 2 * loss.std() / len(loss) ** 0.5 <= _NOMINAL_LOSS * nominal.mean()
        if harmless and (moved := bundle.moved(parameters, bundle.poses)):
            change, lens = share * towards, moved.lens
            break
    pull = total[1 + count :, : 1 + count] @ pad(change, (1, 0), value=1)
    weights = -torch.linalg.solve(total[1 + count :, 1 + count :], pull)
    return lens, replace(shape, weights=weights.view(3, -1))


def _penalty(noise: float, size: float, fall: float, unpenalised: int) -> Tensor:
    spread = size * fall ** (_DEGREES.sum(1).clamp(min=2) - 2.0)
    return torch.diag(pad((noise / spread.double() ** 2).repeat(3), (1 + unpenalised, 0)))


def _turned(weights: Tensor) -> Tensor:
    """The (3, k) signs that turn a shape by 180°."""
    return weights.new_tensor([[-1], [-1], [1]]) * (-1.0) ** _DEGREES.sum(1).to(weights)


def _numbered_alike(each: Tensor, signs: Tensor, penalty: Tensor) -> Tensor:
    """Each frame's quadratic, turned if the shape that the other frames give fits it better so."""
    each, total = each.clone(), each.sum(0) + penalty
    for _ in range(4):
        settled = True
        for quadratic in each:
            turned = signs[:, None] * quadratic * signs
            change = minimize(total - quadratic)
            if cost_after(turned, change) < cost_after(quadratic, change):
                total += turned - quadratic
                quadratic.copy_(turned)
                settled = False
        if settled:
            break
    return each
