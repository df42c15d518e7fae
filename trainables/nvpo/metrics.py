"""Angle errors and the figures that papers give for them."""

import numpy as np
import torch

from trainables.geometry import angle_between

THRESHOLDS = (0.1, 0.5, 2, 5, 10)
RECALLED = 6
"""Degrees within which a proposal counts as having found a direction."""


def errors_to_nearest(true: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Degrees from each true direction to the nearest found one: (k, 3), (m, 3) → (k,)."""
    angles = angle_between(torch.tensor(true).double()[:, None], torch.tensor(found).double())
    return angles.rad2deg().numpy().min(axis=1, initial=90)


def angle_accuracy(errors: np.ndarray, threshold: float) -> float:
    """AA: the area under the cumulative error curve up to `threshold`, over `threshold`."""
    return float(np.maximum(1 - errors / threshold, 0).mean())


def summarize(errors: np.ndarray) -> dict[str, float]:
    """`median`, `mean` and `aa_0.1` to `aa_10` of errors in degrees."""
    accuracies = {f"aa_{t:g}": angle_accuracy(errors, t) for t in THRESHOLDS}
    return {"median": float(np.median(errors)), "mean": float(errors.mean()), **accuracies}
