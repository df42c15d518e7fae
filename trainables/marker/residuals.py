"""What an alignment's residuals say: how exact the keypoint is, and whether the tile is whole."""

import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.marker.windows import OUTER

_CELLS = 12
"""Along a window's side. A cell is 4 patch pixels wide."""
_PART = 4
"""Cells along the side of the overlapping parts that are judged one by one."""


def scatter(t: Tensor, pulls: Tensor) -> Tensor:
    """σ (n,) of keypoints, from how far the residual at each of (n, 2, p) `t` pulls them.

    Demosaicing, JPEG and resampling correlate the noise of nearby pixels, so their pulls are summed
    before they are squared, as Newey and West do. So are those of opposite cells, between which
    what the model misses of a symmetric marker cancels.
    """
    cells = _by_cell(t, pulls)
    blocks = F.avg_pool2d(F.pad(cells + cells.flip(2, 3), (1, 1, 1, 1)), 2, 1) * 4
    return (blocks.square().sum((1, 2, 3)) / 16).sqrt()


def is_whole(t: Tensor, weight: Tensor, values: Tensor, misfit: Tensor, ink: Tensor) -> Tensor:
    """Whether every part of a window shows the marker: (n, 2, p), then (n, p) each → (n,).

    `values` are of unit variance, `misfit` is the weighted residual and `ink` the template.
    """
    cells = _by_cell(t, torch.stack([weight, weight * values, weight * ink, misfit], 1))
    area = cells[:, :1]
    # Averaged over a cell, noise is small and a hidden or foreign pattern is not.
    value, ink, error = (cells[:, 1:] / area.clamp(min=1e-6)).split(1, 1)
    moments = torch.cat([torch.ones_like(area), value, ink, value * ink, ink**2, error**2], 1)
    parts = F.avg_pool2d(area * moments, _PART, 1).flatten(2)
    value, ink, product, square, error = (parts[:, 1:] / parts[:, :1]).unbind(1)
    counted = parts[:, 0] > 0.6 * parts[:, 0].amax(1, keepdim=True)
    contrast = (square - ink**2).where(counted, 0)
    patterned = contrast > 0.2 * contrast.amax(1, keepdim=True)
    gain = ((product - value * ink) / contrast).where(patterned, torch.nan)
    levels = torch.tensor([0, 0.25, 0.5, 1])
    faintest, _, usual_gain, _ = gain.nanquantile(levels, 1)
    _, quiet, usual_error, worst = error.where(counted, torch.nan).nanquantile(levels, 1)

    all_there = faintest > 0.4 * usual_gain.abs()
    this_marker = usual_error < 0.12
    nothing_on_it = worst < 0.02 + 6 * quiet
    return all_there & this_marker & nothing_on_it


def _by_cell(t: Tensor, values: Tensor) -> Tensor:
    """Sums of (n, c, p) values over the cells in which `t` lies: (n, c, cells, cells)."""
    x, y = ((t / OUTER + 1) * (_CELLS / 2)).long().clamp(0, _CELLS - 1).split(1, 1)
    sums = values.new_zeros(*values.shape[:2], _CELLS**2)
    return sums.scatter_add_(2, (y * _CELLS + x).expand_as(values), values).unflatten(
        2, (_CELLS, -1)
    )
