"""The marker as a camera would see it: blurred, and sampled anywhere, with derivatives."""

import math
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.marker.pattern import TILE, frequencies, spectrum
from trainables.marker.windows import OUTER

TYPICAL_BLUR = (1.5 / TILE) ** 2 * torch.tensor([1.0, 0.0, 1.0])
"""The xx, xy and yy of a Gaussian blur's covariance, in tiles²."""


class Pattern(Protocol):
    """What a board shows about a keypoint. `t` is (n, 2, p), in tiles from it."""

    @property
    def alternates(self) -> bool:
        """Whether light and dark change places from one keypoint to the next."""

    @property
    def reach(self) -> float:
        """How far from the tile's two axes the board has this pattern, in tiles."""

    def sample(self, t: Tensor, blur: Tensor, texels: int) -> Tensor:
        """The value, its derivatives by x and y, and those by the blur's xx, xy and yy: (n, 6, p).

        `blur` is (n, 3). A picture is rendered at `texels` to a tile.
        """


def shown(pattern: Pattern, t: Tensor) -> Tensor:
    """(n, p) whether the board has the pattern there."""
    return t.abs().amin(1) < pattern.reach


class Template:
    alternates, reach = False, math.inf

    def __init__(self, picture: Tensor, period: int = 1) -> None:
        """`picture` is (m, m) grey with m odd, and repeats every `period` tiles."""
        self._spectrum = spectrum(picture - picture.mean())
        self._period = period

    def sample(self, t: Tensor, blur: Tensor, texels: int) -> Tensor:
        """Its values have a mean of 0 and a variance of 1."""
        side = texels * self._period
        half = side // 2
        kept = torch.cat([self._spectrum[:half], self._spectrum[-half:]])[:, : half + 1]
        x, y = (frequencies(side, t.device) / self._period).unbind(-1)
        by_blur = -torch.stack([x * x / 2, x * y, y * y / 2])
        # The floor keeps out denormal numbers, on which a CPU is a hundred times slower.
        passed = (blur @ by_blur.flatten(1)).clamp(min=-20).exp().view(-1, 1, *x.shape)
        factors = torch.cat([torch.stack([torch.ones_like(x), 1j * x, 1j * y]), by_blur])
        pictures = torch.fft.irfft2(
            passed * (kept.to(t.device) * factors), (side, side), norm="forward"
        )
        pictures = pictures / (pictures[:, :1].square().mean((2, 3), keepdim=True).sqrt() + 1e-6)
        grid = (t / self._period).mT
        grid = 2 * (grid - grid.floor())[:, None] - 1
        closed = F.pad(pictures, (0, 1, 0, 1), "circular")
        return F.grid_sample(closed, grid, align_corners=True).squeeze(2)

    def orient(self, patches: Tensor, xy: Tensor) -> Tensor:
        """The axes (n, 2, 2) under which the template best matches (n, h, w) patches at (n, 2)."""
        points, axes, views = self._bank
        size = torch.tensor(patches.shape[:0:-1])
        grid = (2 * (xy[:, None] + points) + 1) / size - 1
        smooth = F.avg_pool2d(patches[:, None], 3, 1, 1)
        seen = F.grid_sample(smooth, grid[:, None], align_corners=False)[:, 0, 0]
        return axes[(seen @ views.T).argmax(1)]

    @cached_property
    def _bank(self) -> tuple[Tensor, Tensor, Tensor]:
        """(p, 2) pixels, (k, 2, 2) axes at every turn and some stretches, and (k, p) views."""
        line = torch.arange(-24.0, 25, 2)
        points = torch.cartesian_prod(line, line)
        points = points[points.norm(dim=1) < OUTER * TILE]
        angle = torch.arange(0, 2 * math.pi, math.pi / 24)
        turns = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
        squashes = turns[:24:4] @ torch.tensor([1.1, 0.85]).diag() @ turns[:24:4].mT
        shapes = torch.cat([torch.eye(2)[None], squashes])
        scales = TILE * torch.tensor([0.85, 0.925, 1, 1.08, 1.16]).view(-1, 1, 1, 1, 1)
        axes = (scales * (shapes[:, None] @ turns)).view(-1, 2, 2)
        t = (torch.linalg.inv(axes) @ points.T).transpose(0, 1).reshape(1, 2, -1)
        views = self.sample(t, TYPICAL_BLUR[None], 32)[0, 0].view(len(axes), -1)
        return points, axes, F.normalize(views - views.mean(1, keepdim=True), dim=1)
