"""Where tiles lie in a picture, and what a tile's neighbours say of its place and shape."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

_POWERS = torch.tensor([(degree - y, y) for degree in range(5) for y in range(degree + 1)])
"""Of x and y, in the 15 terms of a quartic: 1, x, y, x², xy, y², x³ ... Fisheyes need them."""
_STIFFNESS = torch.tensor([1e-9, 1e-9, 1e-3, 0.03, 1.0])[_POWERS.sum(1)]
"""By degree. It keeps flat what few neighbours leave open."""
_SLOPE_WEIGHT = 0.2
"""A tile tells its axes some five times less well than its keypoint."""


class Tiles(NamedTuple):
    """The point (a, b) tiles from a keypoint is at xy + axes·(a, b) + bend·(a², ab, b²)."""

    xy: Tensor
    """(n, 2) pixels."""
    axes: Tensor
    """(n, 2, 2) pixels per tile: a column for each axis of the board."""
    bend: Tensor
    """(n, 2, 3) pixels per tile², from perspective and the lens."""

    @staticmethod
    def flat(xy: Tensor, axes: Tensor) -> "Tiles":
        return Tiles(xy, axes, xy.new_zeros(len(xy), 2, 3))

    @staticmethod
    def join(parts: Iterable["Tiles"]) -> "Tiles":
        return Tiles(*map(torch.cat, zip(*parts, strict=True)))

    def take(self, index: Tensor) -> "Tiles":
        return Tiles(*(field[index] for field in self))

    def locate(self, offsets: Tensor) -> Tensor:
        """(n, 2, p) pixels from each keypoint → tiles from it."""
        inverse = torch.linalg.inv_ex(self.axes)[0]
        t = inverse @ offsets
        x, y = t.split(1, 1)
        return t - inverse @ self.bend @ torch.cat([x * x, x * y, y * y], 1)

    def blur(self, pixels: Tensor) -> Tensor:
        """A round Gaussian with a σ of so many pixels, as the (n, 3) xx, xy and yy in tiles²."""
        inverse = torch.linalg.inv_ex(self.axes)[0] * pixels
        return (inverse @ inverse.mT).flatten(1)[:, [0, 1, 3]]

    def distance(self, xy: Tensor) -> Tensor:
        """How many tiles (n, 2) pixels lie from the keypoints: (n,)."""
        return (torch.linalg.inv_ex(self.axes)[0] @ (xy - self.xy)[..., None]).norm(dim=(1, 2))


def around(reach: int) -> Tensor:
    """The (column, row) steps to the other tiles within `reach`: (k, 2)."""
    line = torch.arange(-reach, reach + 1)
    steps = torch.cartesian_prod(line, line)
    return steps[steps.any(1)]


def interpolate(found: Tiles, neighbours: Tensor, offsets: Tensor) -> Tiles:
    """The tiles that their neighbours imply, by a quartic through their keypoints and axes.

    `neighbours` is (n, k): the index in `found` of the tile at each of (k, 2) `offsets`, or -1.
    A tile is not its own neighbour: its noise would come back through the bend.
    """
    t = offsets.double()[:, None]
    lowered = (_POWERS - torch.eye(2, dtype=torch.int64)[:, None]).clamp(min=0)
    slopes = _POWERS.T * (t[:, None] ** lowered).prod(-1)
    design = torch.cat([(t**_POWERS).prod(-1)[:, None], _SLOPE_WEIGHT * slopes], 1)
    seen = torch.cat([found.xy[:, None], _SLOPE_WEIGHT * found.axes.mT], 1).double()[neighbours]
    weight = (neighbours >= 0) * torch.exp(-t.square().sum((1, 2)) / 8)
    normal = torch.einsum("nk,kij->nij", weight, design.mT @ design) + _STIFFNESS.diag()
    terms = torch.linalg.solve(normal, torch.einsum("nk,kri,nkrc->nic", weight, design, seen))
    xy, axes, bend = terms.float().mT[..., :6].split([1, 2, 3], -1)
    return Tiles(xy[..., 0], axes, bend)
