"""Raw pixels around tiles, binned to one size so that any tiles make one batch."""

from typing import NamedTuple, Self

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.marker.tiles import Tiles

INNER, OUTER = 0.45, 0.68
"""Radii in tiles between which a pixel's weight falls to 0. The weights add up to one tile."""

_RIM = 4
"""Pixels at a picture's edge that count as outside: a filter has had to invent their neighbours."""


class Windows(NamedTuple):
    values: Tensor
    """(n, p) the mean of each bin."""
    xy: Tensor
    """(n, 2, p) its centre, in pixels from the tile's keypoint."""
    weight: Tensor
    """(n, p) 1 near the keypoint, and 0 far from it or outside the picture."""
    seen: Tensor
    """(n,) the share of the weight that is inside the picture."""


class Pictures:
    """Grey pictures as summed-area tables, in which a bin of any size costs the same."""

    def __init__(self, grey: Tensor) -> None:
        """`grey` is (k, h, w)."""
        self._sums = F.pad(grey, (1, 0, 1, 0)).double().cumsum_(1).cumsum_(2)

    @classmethod
    def of(cls, photo: np.ndarray) -> Self:
        """A uint8 photo, grey or RGB, as the unrounded mean of its channels in [0, 1]."""
        photo = np.atleast_3d(photo)
        total = cv2.transform(photo.astype(np.uint16), np.ones((1, photo.shape[2])))
        return cls(torch.from_numpy(total.astype(np.float32))[None].div_(255 * photo.shape[2]))

    def windows(self, which: Tensor, tiles: Tiles, side: int) -> Windows:
        """At most side×side bins of whole pixels, around each tile in its picture `which` (n,).

        Nothing is interpolated: that would blur the picture and correlate its noise.
        """
        _, height, width = self._sums.shape
        size = (2 * OUTER * tiles.axes.norm(dim=2, keepdim=True) / side).ceil().clamp(min=1)
        first = (tiles.xy[..., None] + 0.5 - size * side / 2).round()
        edges = first + size * torch.arange(side + 1)
        limit = torch.tensor([[width - 1], [height - 1]])
        x, y = edges.long().clamp(torch.zeros_like(limit), limit).unbind(1)
        sums = self._sums.take((which[:, None] * height + y)[..., None] * width + x[:, None])
        values = sums.diff(dim=1).diff(dim=2).float() / size.prod(1, keepdim=True)

        inside = (edges[..., :-1] >= _RIM) & (edges[..., 1:] <= limit - _RIM)
        inside = (inside[:, 0, None, :] & inside[:, 1, :, None]).flatten(1)
        centres = edges[..., :-1] + (size - 1) / 2 - tiles.xy[..., None]
        xy = torch.stack(torch.broadcast_tensors(centres[:, 0, None], centres[:, 1, :, None]), 1)
        xy = xy.flatten(2)
        radius = (torch.linalg.inv(tiles.axes) @ xy).square().sum(1).sqrt()
        weight = ((OUTER - radius) / (OUTER - INNER)).clamp(0, 1)
        seen = (weight * inside).sum(1) / weight.sum(1)
        # Half of a square's bins have no weight, and the alignment need not visit them.
        weight *= inside
        weight, kept = weight.topk(max(1, int(weight.count_nonzero(1).max())), sorted=False)
        xy = xy.take_along_dim(kept[:, None], 2)
        return Windows(values.flatten(1).gather(1, kept), xy, weight, seen)
