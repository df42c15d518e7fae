"""The board as a camera model predicts it. All of it has gradients."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trainables.geometry import transform
from trainables.lens.frames import Frames
from trainables.marker.template import Pattern
from trainables.marker.tiles import Tiles
from trainables.marker.windows import Pictures

_STENCIL = 0.5 * torch.cartesian_prod(*[torch.tensor([0.0, -1, 1], dtype=torch.float64)] * 2)
"""Nine points about a keypoint, in squares. It comes first."""
_X, _Y = _STENCIL.T
_TO_QUADRATIC = torch.linalg.pinv(torch.stack([_X, _Y, _X * _X, _X * _Y, _Y * _Y], 1))
_TEXELS = 32


class Photos(NamedTuple):
    pattern: Pattern
    read: Callable[[str], np.ndarray]
    """A frame's photo as uint8, grey or RGB."""

    def pictures(self, frame: str) -> Pictures:
        return Pictures.of(self.read(frame))


def pitch(frames: Frames) -> float:
    """The side of a square or a tile, in the unit of the frames' board."""
    steps = frames.board[..., :2].diff(dim=1).abs().amax(-1)
    return float(steps[steps > 0].median())


def place(project: Callable[[Tensor], Tensor], pose: Tensor, board: Tensor, side: float) -> Tiles:
    """Where a (3, 4) pose and a lens put the squares or tiles about (n, 3) keypoints."""
    offsets = torch.nn.functional.pad(side * _STENCIL.to(board), (0, 1))
    pixels = project(transform(pose, board[:, None] + offsets))
    terms = (_TO_QUADRATIC.to(pixels) @ (pixels - pixels[:, :1])).mT.float()
    return Tiles(pixels[:, 0].float(), terms[..., :2], terms[..., 2:])


def render(
    pattern: Pattern,
    tiles: Tiles,
    pixels: Tensor,
    *,
    blur: Tensor,
    exposure: Tensor,
    vignetting: Callable[[Tensor], Tensor],
) -> Tensor:
    """The (n, p) values at (n, 2, p) pixels, each row near its own tile.

    `blur` is a Gaussian's σ in pixels, and `exposure` (n, 2) each tile's level and contrast.
    """
    t = tiles.locate(pixels - tiles.xy[..., None])
    ink = pattern.sample(t, tiles.blur(blur), _TEXELS)[:, 0]
    return vignetting(pixels.mT) * (exposure[:, :1] + exposure[:, 1:] * ink)
