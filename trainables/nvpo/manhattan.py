"""Three orthogonal directions fitted to line segments as one rotation.

A frame is (3, 3), one direction a row.
"""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from trainables.geometry import local_frame
from trainables.nvpo.polish import DAMPING, SLACK, agreement, explained, weigh
from trainables.nvpo.segments import Segments

_BINS = 180
_FITTED = 4


def fit_frames(segments: Segments, frames: np.ndarray) -> np.ndarray:
    """Gauss-Newton on each frame, a segment pulling on its nearest axis: (m, 3, 3) → (m, 3, 3)."""
    for slack in (np.radians(1.3), *SLACK):
        weights, sines = weigh(segments, frames, slack)
        weights = weights * (np.abs(sines) == np.abs(sines).min(1, keepdims=True))
        scatter = (segments.planes.T * weights[..., None, :]) @ segments.planes
        turning = np.cross(np.eye(3), frames[:, :, None])  # How each axis moves with the rotation.
        hessian = (turning @ scatter @ turning.mT).sum(1) + DAMPING * np.eye(3)
        gradient = (turning @ scatter @ frames[..., None]).sum(1)
        step = -np.linalg.solve(hessian, gradient)[..., 0]
        frames = frames @ Rotation.from_rotvec(step).as_matrix().mT
    return frames


def best_frame(segments: Segments, frames: np.ndarray) -> np.ndarray:
    """The frame with the most support among (m, 3, 3) guesses, once the best are fitted."""
    frames = fit_frames(segments, frames[np.argsort(-explained(segments, frames))[:_FITTED]])
    return frames[explained(segments, frames).argmax()]


def frames_about(segments: Segments, poles: np.ndarray) -> np.ndarray:
    """For each pole, frames at the two turns about it where most other lines cross its equator."""
    bases = local_frame(torch.from_numpy(poles)).numpy()
    along, across, _ = (bases @ segments.planes.T).swapaxes(0, 1)
    crossing = np.floor(np.arctan2(across, along) / (np.pi / 2) * _BINS)
    others = segments.lengths * (1 - agreement(segments, poles))
    counts = np.zeros((len(poles), _BINS))
    np.add.at(counts, (np.arange(len(poles))[:, None], crossing.astype(int) % _BINS), others)
    votes = gaussian_filter1d(counts, 2, mode="wrap")
    peaks = votes * (votes >= np.maximum(np.roll(votes, 1, -1), np.roll(votes, -1, -1)))
    angles = (np.argsort(-peaks)[:, :2] + 0.5) * (np.pi / 2 / _BINS)
    turns = Rotation.from_rotvec(angles.reshape(-1, 1) * [0, 0, 1]).as_matrix()
    return turns.mT @ np.repeat(bases, 2, axis=0)
