"""The fixed directions that a proposal network scores, and the choice among them."""

import math

import torch
from torch import Tensor

from trainables.geometry import angle_between

ANCHORS = 1024
PROPOSALS = 6
"""How many are kept when the number of vanishing points is not known."""
SUPPRESSION = math.radians(15)


def fibonacci_lattice(count: int = ANCHORS) -> Tensor:
    """(count, 3) unit vectors spread evenly over the hemisphere in front of the camera."""
    n = torch.arange(count, dtype=torch.float64)
    polar, azimuth = torch.arccos(1 - n / count), (1 + math.sqrt(5)) * math.pi * n
    x, y = polar.sin() * azimuth.cos(), polar.sin() * azimuth.sin()
    return torch.stack([x, y, polar.cos()], -1).float()


def suppress(scores: Tensor, anchors: Tensor, count: int) -> Tensor:
    """The best anchors that are 15° apart, best first: (b, n), (n, 3) → (b, count) indices."""
    scores, kept = scores.detach(), []
    for _ in range(count):
        kept.append(scores.argmax(-1))
        near = (anchors[kept[-1]] @ anchors.T).abs() > math.cos(SUPPRESSION)
        scores = scores.masked_fill(near, -math.inf)
    return torch.stack(kept, -1)


def angles_to_truth(anchors: Tensor, directions: Tensor, labelled: Tensor) -> Tensor:
    """Radians, infinite for padding: (n, 3), (b, k, 3), (b, k) → (b, k, n)."""
    return angle_between(directions[..., None, :], anchors).where(labelled[..., None], math.inf)
