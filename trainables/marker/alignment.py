"""Photometric alignment: Gauss-Newton on raw pixels, for a batch of tiles at once.

A tile has 17 unknowns: its keypoint (2) and axes (4), a Gaussian blur (3), and the tones (8): a
level and a gain that both vary across the tile, and a cubic tone curve. Its bend is given. One tile
can hardly tell a bend from a shift, and its neighbours can.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from trainables.marker.pattern import TILE
from trainables.marker.residuals import is_whole, scatter
from trainables.marker.template import TYPICAL_BLUR, Pattern, shown
from trainables.marker.tiles import Tiles
from trainables.marker.windows import Pictures, Windows


class Effort(NamedTuple):
    bins: int
    """Along a window's side."""
    texels: int
    """Along the template's side."""
    iterations: int
    stiffness: float = 0.03
    """How firmly the axes are held at their start."""


ROUGH = Effort(bins=26, texels=32, iterations=4)
FINE = Effort(bins=56, texels=64, iterations=2)

_BATCH_BINS = 160_000  # So that a batch stays in the processor's cache.
_MOST_BLUR, _BLUR_STEP = (6 / TILE) ** 2, (1.5 / TILE) ** 2


class Fit(NamedTuple):
    tiles: Tiles
    blur: Tensor
    """(n, 3) as `TYPICAL_BLUR`."""
    sigma: Tensor
    """(n,) pixels along each axis; infinite where the window does not show a whole tile."""
    seen: Tensor
    """(n,) the share of the window that is inside the picture."""
    shades: Tensor
    """(n, 2) the window's mean value, and the fitted one of its light parts at the keypoint."""


def align(
    template: Pattern,
    pictures: Pictures,
    which: Tensor,
    start: Tiles,
    effort: Effort,
    blur: Tensor = TYPICAL_BLUR,
) -> Fit:
    """Fit the tiles that `start` places within a tenth of a tile, each in its picture `which`."""
    blur, fits = blur.expand(len(which), 3), []
    for batch in torch.arange(len(which)).split(_BATCH_BINS // effort.bins**2):
        windows = pictures.windows(which[batch], start.take(batch), effort.bins)
        fits.append(_fit(template, windows, start.take(batch), blur[batch], effort))
    tiles, *others = zip(*fits, strict=True)
    return Fit(Tiles.join(tiles), *map(torch.cat, others))


def _fit(template: Pattern, windows: Windows, start: Tiles, blur: Tensor, effort: Effort) -> Fit:
    """Arrays are (tiles, rows, pixels), and each `by_` holds derivatives of the weighted model."""
    weight = windows.weight * shown(template, start.locate(windows.xy))
    root = weight.sqrt()[:, None]
    mean, spread = _moments(windows.values, weight)
    values = ((windows.values - mean) / spread)[:, None]
    shift, axes = torch.zeros_like(start.xy)[..., None], start.axes
    for _ in range(effort.iterations):
        t = start._replace(axes=axes).locate(windows.xy - shift)
        x, y = t.split(1, 1)
        ink, by_xy, by_blur = template.sample(t, blur, effort.texels).split([1, 2, 3], 1)
        plane = torch.cat([root, root * t], 1)
        square = root * ink * ink
        by_tones = torch.cat([plane, plane * ink, square, square * ink], 1)
        # Solved anew each time: gain trades against blur, and stepping both together overshoots.
        tones = (_inverse_normal(by_tones) @ (by_tones @ (root * values).mT)).mT
        _, gain, quadratic, cubic = tones.split([3, 3, 1, 1], 2)
        slope = gain @ plane + root * ink * (2 * quadratic + 3 * cubic * ink)
        by_xy = slope * by_xy
        jacobian = torch.cat([by_xy, by_xy * x, by_xy * y, slope * by_blur, by_tones], 1)
        residual = root * values - tones @ by_tones
        covariance = _inverse_normal(jacobian, slice(2, 6), effort.stiffness)
        step = (covariance @ (jacobian @ residual.mT)).mT

        move, stretch = step[:, 0, :6].clamp(-0.15, 0.15).view(-1, 3, 2).mT.split([1, 2], 2)
        axes = axes @ torch.linalg.inv(torch.eye(2) + stretch)
        shift = shift - axes @ move
        blur = _positive(blur + step[:, 0, 6:9].clamp(-_BLUR_STEP, _BLUR_STEP))

    tiles = Tiles(start.xy + shift[..., 0], axes, start.bend)
    residual = residual - step @ jacobian
    sigma = scatter(t, axes @ covariance[:, :2] @ jacobian * residual)
    ink = ink * gain[..., :1].sign() if template.alternates else ink
    whole = is_whole(t, weight, values[:, 0], (root * residual)[:, 0], ink[:, 0])
    settled = (start.distance(tiles.xy) < 0.2) & (move.norm(dim=(1, 2)) < 0.02)
    light = tones[..., 0] + tones[..., 6] + (tones[..., 3] + tones[..., 7]).abs()
    shades = torch.cat([mean, mean + spread * light], 1)
    return Fit(tiles, blur, sigma.where(whole & settled, torch.inf), windows.seen, shades)


def _moments(values: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """The (n, 1) mean and standard deviation of each window."""
    share = weight / weight.sum(1, keepdim=True).clamp(min=1)
    mean = (share * values).sum(1, keepdim=True)
    return mean, (share * (values - mean).square()).sum(1, keepdim=True).sqrt() + 1e-6


def _inverse_normal(jacobian: Tensor, alike: slice = slice(0), stiffness: float = 0) -> Tensor:
    """(JJᵀ)⁻¹ of (n, unknowns, p), damped so that a blank window has a solution too.

    Unknowns that are `alike` are damped by their mean, which holds still those that a pattern
    does not show, such as the size of a chessboard's corner.
    """
    normal = (jacobian @ jacobian.mT).double()
    diagonal = normal.diagonal(dim1=1, dim2=2)
    damping = 1e-5 * diagonal + 1e-3
    damping[:, alike] += stiffness * diagonal[:, alike].mean(1, keepdim=True)
    return torch.linalg.inv_ex(normal + damping.diag_embed())[0].float()


def _positive(blur: Tensor) -> Tensor:
    """A covariance near (n, 3) `blur`, which a step may have taken past zero."""
    xx, yy = blur[:, ::2].clamp(0, _MOST_BLUR).unbind(1)
    most = 0.95 * (xx * yy).sqrt()
    return torch.stack([xx, blur[:, 1].clamp(-most, most), yy], 1)
