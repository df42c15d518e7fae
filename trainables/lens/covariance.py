"""Standard deviations of a fit's unknowns."""

import torch
from torch import Tensor

from trainables.lens.bundle import cost_after, minimize
from trainables.lens.frames import Frames
from trainables.lens.poses import damp

_POSE_UNKNOWNS = 6
_DAMPING = 1e-12


def estimate_std(quadratics: Tensor, frames: Frames) -> Tensor:
    """Return the (k,) standard deviations from each frame's (1 + k, 1 + k) cost quadratic.

    Each is the larger of two estimates. The Gauss-Newton covariance assumes independent errors at
    the corners. The jackknife over frames also covers errors that a frame's corners share.
    """
    total, frame_count = quadratics.sum(0), len(frames)
    unknown_count = len(total) - 1 + _POSE_UNKNOWNS * frame_count
    degrees_of_freedom = max(2 * int(frames.seen.sum()) - unknown_count, 1)
    noise_variance = cost_after(total, minimize(total)) / degrees_of_freedom
    inverse = torch.linalg.inv_ex(damp(total[1:, 1:], _DAMPING)).inverse
    gauss_newton = noise_variance * inverse.diagonal().abs()
    jackknife = minimize(total - quadratics).var(0, correction=0) * (frame_count - 1)
    return gauss_newton.fmax(jackknife).sqrt()
