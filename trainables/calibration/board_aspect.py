"""The aspect ratio of a printed board: its scale along x relative to its scale along y.

A printer that stretches the board by 1% would otherwise give fx / fy = 1.01. Views whose boards are
rotated or tilted in different directions separate the two.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from trainables.lens.bundle import Bundle, Linearization, adjust, minimize
from trainables.lens.covariance import estimate_std
from trainables.lens.frames import Frames
from trainables.lens.parametric import SHARED_FOCAL

_MIN_STANDARD_ERRORS = 3
"""The estimate must differ from 1 by this many standard errors."""
_MIN_STRETCH = 2e-4
_LARGE_STRETCH = 0.005
_MIN_FOCAL_RATIO_BIAS = 0.001
"""A stretch below `_LARGE_STRETCH` is fitted only if it biases fx / fy by this much. Otherwise it
is left to the board's learned shape, and the lens stays optimal for the nominal board."""
_MAX_STD = 0.005
"""Views with a larger standard error do not determine the aspect ratio."""
_BOW_DEGREES = [(i, j) for i in range(5) for j in range(5 - i) if i + j >= 2]
"""Exponents of x and y in the board's height. An unmodelled bow biases the aspect ratio."""
_BOW_PRIOR_STD = 0.1
"""In board units. This weak prior only keeps the terms that a small board cannot show finite."""
_MAX_ITERATIONS = 6
_TOLERANCE = 1e-4


def scale_board(frames: Frames, aspect: float) -> Frames:
    """Return `frames` with the board's x coordinates multiplied by `aspect`."""
    return replace(frames, board=frames.board * frames.board.new_tensor([aspect, 1, 1]))


def fit_board_aspect(bundle: Bundle, free: Sequence[str]) -> float:
    """Return the board's aspect ratio, or 1.0 unless the views show that it differs from 1.

    `bundle` is a fit to the nominal board. Its `free` parameters are fitted jointly.
    """
    nominal, aspect = bundle.frames, 1.0
    for iteration in range(_MAX_ITERATIONS):
        quadratics = compute_aspect_quadratics(bundle, free)
        change = float(minimize(quadratics.sum(0))[-1])
        std = float(estimate_std(quadratics, bundle.frames)[-1])
        if iteration == 0:
            is_significant = abs(change) > max(_MIN_STANDARD_ERRORS * std, _MIN_STRETCH)
            if not (is_significant and _affects_lens(bundle, free, quadratics.sum(0))):
                return 1.0
        aspect *= 1 + change
        if abs(change) < _TOLERANCE:
            return aspect if std < _MAX_STD else 1.0
        bundle = adjust(replace(bundle, frames=scale_board(nominal, aspect)), free)
    return 1.0


def _affects_lens(bundle: Bundle, free: Sequence[str], quadratic: Tensor) -> bool:
    """Return whether the stretch that minimizes `quadratic` is large, or biases fx / fy."""
    joint, unstretched = minimize(quadratic), minimize(quadratic[:-1, :-1])
    if abs(joint[-1]) >= _LARGE_STRETCH or SHARED_FOCAL in free:
        return True
    fx, fy = bundle.parameters[:2]
    bias = (unstretched[0] - joint[0]) / fx - (unstretched[1] - joint[1]) / fy
    return bool(abs(bias) >= _MIN_FOCAL_RATIO_BIAS)


def compute_aspect_quadratics(bundle: Bundle, free: Sequence[str]) -> Tensor:
    """Return each frame's cost quadratic, shape (frames, k, k).

    The unknowns are `free`, the board's bow, and last the relative change of the aspect ratio.
    """
    frames = bundle.frames
    x, y = frames.board[..., 0], frames.board[..., 1]
    warp = torch.stack([*(x**i * y**j for i, j in _BOW_DEGREES), x], -1)
    # The warp's weights follow `free` in the order x, y, z.
    start, bow_count = 1 + len(free), len(_BOW_DEGREES)
    z_start = start + 2 * warp.shape[-1]
    kept = [*range(start), *range(z_start, z_start + bow_count), start + bow_count]
    quadratics = Linearization(bundle, free, warp=warp).folds(len(frames))[:, kept][:, :, kept]
    noise_variance = bundle.cost / (2 * int(frames.seen.sum())) + 1e-12
    prior = noise_variance / _BOW_PRIOR_STD**2 / len(frames)
    quadratics.diagonal(dim1=1, dim2=2)[:, start:-1] += prior
    return quadratics
