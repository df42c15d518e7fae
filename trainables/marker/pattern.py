"""The learned picture: one period of a pattern that tiles the plane, its keypoint at the centre."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

GRID = 21
"""Learned values along a tile's side."""
PRINTED = 105
"""Pixels along the side of `Marker.tile`."""
TILE = 35
"""Patch pixels along a tile's side. Errors and σ are in these."""
PATCH = 3 * TILE


def resample(tile: Tensor, side: int, mode: str) -> Tensor:
    """A periodic tile at another resolution, about the same centre: (c, m, m) → (c, side, side)."""
    # Resampling is linear and separable, so one small matrix does it along both axes.
    impulses = torch.eye(tile.shape[-1], device=tile.device).repeat(1, 3)[:, None, None]
    matrix = F.interpolate(impulses, (1, 3 * side), mode=mode)[:, 0, 0, side:-side]
    return matrix.T @ tile @ matrix


def frequencies(side: int, device: torch.device) -> Tensor:
    """Radians per tile, along x and y, of each term of a tile's `rfft2`: (side, side//2 + 1, 2)."""
    x = torch.fft.rfftfreq(side, 1 / side, device=device)
    y = torch.fft.fftfreq(side, 1 / side, device=device)
    return 2 * math.pi * torch.stack(torch.meshgrid(x, y, indexing="xy"), -1)


def spectrum(tile: Tensor) -> Tensor:
    """Fourier coefficients about the keypoint: (..., m, m) with m odd → (..., m, m//2 + 1)."""
    return torch.fft.rfft2(torch.fft.ifftshift(tile, (-2, -1)), norm="forward")


def variance_bound(tile: Tensor, blur: Tensor) -> Tensor:
    """The Cramér–Rao bound on the squared error of a keypoint from one tile, in patch pixels².

    `tile` is (m, m) and `blur` (n,) Gaussian σ in patch pixels → (n,), for white noise of unit σ.
    """
    k = frequencies(len(tile), tile.device).flatten(0, 1) / TILE
    # A half spectrum holds each term with kx > 0 once, and it stands for two.
    power = torch.view_as_real(spectrum(tile)).square().sum(-1).flatten() * (1 + (k[:, 0] > 0))
    passed = (-blur[:, None].square() * k.square().sum(-1)).clamp(min=-40).exp()
    information = TILE**2 * torch.einsum("nk,ki,kj->nij", passed * power, k, k)
    information = information + 1e-9 * torch.eye(2, device=tile.device)  # A blank tile has none.
    return torch.linalg.inv(information).diagonal(dim1=1, dim2=2).sum(-1)


class ColourPattern(nn.Module):
    """The paper's marker: 21×21×3 values through a sigmoid, resized bilinearly."""

    def __init__(self) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.rand(3, GRID, GRID))

    def forward(self, side: int) -> Tensor:
        return resample(self.logits.sigmoid(), side, "bilinear")


class SymmetricPattern(nn.Module):
    """A grey marker with the symmetries of a square.

    Blur, a tone curve and spreading ink keep a half turn's, so none of them moves the keypoint.
    The mirrors rule out hooked crosses, which quarter turns alone tend to grow.
    The sigmoid follows the upsampling, so that edges become smooth and sharp as the logits grow.
    """

    def __init__(self) -> None:
        super().__init__()
        self.logits = nn.Parameter(0.1 * torch.randn(1, GRID, GRID))

    def forward(self, side: int) -> Tensor:
        logits = self.logits + self.logits.mT
        logits = logits + logits.flip(1)
        logits = (logits + logits.flip(2)) / 8
        return F.avg_pool2d(resample(logits, 3 * side, "bicubic").sigmoid(), 3)
