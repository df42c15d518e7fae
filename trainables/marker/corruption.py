"""What training does to the marker, with gradients. Validation shares none of it."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.marker.pattern import PATCH, TILE, frequencies


@dataclass(frozen=True, kw_only=True)
class Corruption:
    """The strength of each corruption, as `MarkerConfig` documents it."""

    rotation: float
    shift: float
    scale: float
    shear: float
    motion: float
    motion_size: int
    blur: float
    exposure: float
    gamma: float
    jitter: float
    lighting: float
    noise: float
    noise_spread: float

    def apply(
        self, tile: Tensor, count: int, side: int, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """Views of a (c, 35, 35) tile: (count, c, side, side), and (count, 2) keypoints.

        Keypoints are in pixels from a view's centre. All that commutes with the warp happens
        before it, on one period, which has a ninth of a patch's pixels.
        """

        def spread(*shape: int) -> Tensor:
            return (2 * torch.rand(count, *shape, generator=generator) - 1).to(tile.device)

        tiles = tile.expand(count, -1, -1, -1)
        if self.motion:
            moved = (spread() + 1) / 2 < self.motion
            blurred = motion_blur(tiles, self.motion_size, 180 * spread())
            tiles = torch.where(moved[:, None, None, None], blurred, tiles)
        if self.blur:
            tiles = defocus(tiles, self.blur * spread().abs())
        if self.exposure:
            tiles = (tiles * (1 + self.exposure * spread(1, 1, 1).relu())).clamp(max=1)
        if self.gamma:
            tiles = (0.03 + 0.97 * tiles).clamp(min=0.01) ** (self.gamma * spread(1, 1, 1)).exp()
        gain, offset = (self.jitter * spread(2, len(tile), 1, 1)).unbind(1)
        tiles = tiles * (1 + gain) + offset

        keypoints = self.shift * PATCH * spread(2)
        axes = affine(self.rotation * spread(), 1 + self.scale * spread(), self.shear * spread(2))
        views = warp(tiles, axes, keypoints, side)
        if self.lighting:
            ramp = _pixels(side, tile.device) @ (self.lighting / TILE * spread(2)).T
            views = views * (1 + ramp.T.view(count, 1, side, side))
        level = self.noise * (1 - self.noise_spread * spread(1, 1, 1).abs())
        # Drawn with channels last, as the networks want it, which saves a copy of the views.
        noise = torch.randn(count, side, side, len(tile), generator=generator).to(tile.device)
        return noise.permute(0, 3, 1, 2).mul_(level).add_(views), keypoints


def motion_blur(tiles: Tensor, size: int, degrees: Tensor) -> Tensor:
    """Kornia's motion blur on (n, c, m, m) periodic tiles, along (n,) angles."""
    from kornia import filters  # It takes a second to import, and recipe fast does without.

    # Any other direction weights one end of the streak, and moves the picture off its label.
    direction = torch.zeros_like(degrees)
    return filters.motion_blur(tiles.contiguous(), size, degrees, direction, "circular")


def defocus(tiles: Tensor, sigma: Tensor) -> Tensor:
    """Gaussian blur of (n, c, 35, 35) periodic tiles by (n,) pixels."""
    k_squared = (frequencies(TILE, tiles.device) / TILE).square().sum(-1)
    passed = torch.exp(-0.5 * sigma[:, None, None, None].square() * k_squared)
    return torch.fft.irfft2(torch.fft.rfft2(tiles) * passed, (TILE, TILE))


def affine(degrees: Tensor, scale: Tensor, shear: Tensor) -> Tensor:
    """Kornia's affine map, from (n,) angles, (n,) scales and (n, 2) degrees of shear: (n, 2, 2)."""
    cos, sin = scale * degrees.deg2rad().cos(), scale * degrees.deg2rad().sin()
    x, y = shear.deg2rad().tan().unbind(-1)
    turn = torch.stack([cos, -sin, sin, cos], -1).view(-1, 2, 2)
    return turn @ torch.stack([torch.ones_like(x), -x, -y, 1 + x * y], -1).view(-1, 2, 2)


def warp(tiles: Tensor, axes: Tensor, keypoints: Tensor, side: int) -> Tensor:
    """The endless pattern of (n, c, 35, 35) tiles, mapped by `axes` and moved to `keypoints`.

    It has no border, because a detector learns a border in place of the marker.
    """
    inverse = torch.linalg.inv(axes).mT / TILE
    source = torch.einsum("pi,nij->npj", _pixels(side, tiles.device), inverse).contiguous()
    source -= keypoints[:, None] @ inverse
    grid = source.sub_(source.round()).mul_(2 * TILE / (TILE + 2))
    padded = F.pad(tiles, (1, 1, 1, 1), "circular")
    return F.grid_sample(padded, grid.view(-1, side, side, 2), align_corners=False)


def _pixels(side: int, device: torch.device) -> Tensor:
    """The x and y of a view's pixels from its centre: (side², 2)."""
    line = torch.arange(side, device=device) - (side - 1) / 2
    return torch.cartesian_prod(line, line).flip(-1)
