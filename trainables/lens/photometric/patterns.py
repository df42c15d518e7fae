"""What a board shows about each of its keypoints, in a form that can be blurred and sampled."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from trainables.marker import load_marker
from trainables.marker.template import Pattern

Kind = Literal["chessboard", "charuco", "learned"]

_LEAST_BLUR = 0.005**2
"""Squares². A pixel, or a bin of them, is never a point."""


@dataclass(frozen=True)
class Chequers:
    """The four squares that meet at a corner, as 1 and -1. Either may be white."""

    reach: float = math.inf
    """How far from their edges the squares are plain."""
    alternates: bool = True

    def sample(self, t: Tensor, blur: Tensor, texels: int) -> Tensor:
        variance = blur[:, ::2, None] + _LEAST_BLUR
        z = t * (2 * variance).rsqrt()
        # The floor keeps out denormal numbers, on which a CPU is a hundred times slower.
        slope = (-z.square()).clamp(min=-20).exp() * (math.pi / 2 * variance).rsqrt()
        edge, across = z.erf(), slope.prod(1, keepdim=True)
        by_xy = slope * edge.flip(1)
        by_xx, by_yy = (-by_xy * t / (2 * variance)).split(1, 1)
        value = edge.prod(1, keepdim=True) + blur[:, 1:2, None] * across
        return torch.cat([value, by_xy, by_xx, across, by_yy], 1)


@dataclass(frozen=True)
class Disc:
    """A circle of a circle grid, as -1 where it is dark and 1 where it is light."""

    radius: float = 0.25
    """In tiles. A tile's side is the distance between the centres of nearest neighbours."""
    is_dark: bool = True
    reach: float = math.inf
    alternates: bool = False

    def sample(self, t: Tensor, blur: Tensor, texels: int) -> Tensor:
        """Treats the outline as locally straight, which holds while the blur is below `radius`."""
        distance = t.square().sum(1, keepdim=True).sqrt().clamp(min=1e-6)
        normal = t / distance
        x, y = normal.split(1, 1)
        variance_by_blur = torch.cat([x * x, 2 * x * y, y * y], 1)
        variance = (blur[:, None] @ variance_by_blur).clamp(min=0) + _LEAST_BLUR
        z = (distance - self.radius) * (2 * variance).rsqrt()
        slope = (-z.square()).clamp(min=-20).exp() * (math.pi / 2 * variance).rsqrt()
        by_variance = -slope * (distance - self.radius) / (2 * variance)
        # The variance along the normal changes with the normal's direction.
        blurred_normal = blur[:, [0, 1, 1, 2]].view(-1, 2, 2) @ normal
        variance_by_xy = 2 * (blurred_normal - (variance - _LEAST_BLUR) * normal) / distance
        by_xy = slope * normal + by_variance * variance_by_xy
        rows = torch.cat([z.erf(), by_xy, by_variance * variance_by_blur], 1)
        return rows if self.is_dark else -rows


CHESSBOARD, CHARUCO = Chequers(), Chequers(reach=0.1)
DISC = Disc()


def pattern_of(kind: Kind, marker: Path | str | None = None) -> Pattern:
    if kind == "learned":
        return load_marker(marker).template
    return CHARUCO if kind == "charuco" else CHESSBOARD
