"""Line segments cast learned, weighted votes into a grid."""

from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from trainables.nvpo.scene import back_project, unit
from trainables.nvpo.segments import Segments

BALLOTS = 3
_VOTERS = 384
_CUES = 5


class Voters(NamedTuple):
    rays: Tensor
    """(b, n, 3) to each segment's middle."""
    normals: Tensor
    """(b, n, 3) of the planes through the camera and each segment."""
    cues: Tensor
    """(b, n, cues) for how far to trust it. The first is its length, zero for padding."""


def voters(segments: Segments) -> tuple[np.ndarray, ...]:
    """The longest segments as the float32 arrays of `Voters`, padded to a fixed number."""
    cues = [
        segments.lengths / 30,
        np.log(segments.lengths / 20),
        np.log(segments.contrast / 8),
        np.log(segments.roughness / 0.1 + 0.1),
        np.log(segments.wobble / 0.01),
    ]
    count = min(len(segments.lengths), _VOTERS)
    table = np.zeros((_VOTERS, 6 + _CUES), np.float32)
    table[:, 2:4] = 1  # Padding needs a valid ray and normal.
    rays = unit(back_project(segments.camera, segments.middles))
    table[:count] = np.column_stack([rays, unit(segments.planes), *cues])[:count]
    return tuple(np.split(table, [3, 6], axis=1))


class Ballots(nn.Module):
    """Each segment's weights, from its cues: (b, n, cues) → (b, BALLOTS, n)."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(_CUES - 1, 16), nn.ReLU(), nn.Linear(16, BALLOTS))

    def forward(self, cues: Tensor) -> Tensor:
        return (nn.functional.softplus(2 * self.layers(cues[..., 1:])) * cues[..., :1]).mT


def tally(ballots: Tensor, row: Tensor, column: Tensor, shape: tuple[int, int]) -> Tensor:
    """Add each ballot to the four cells around it: (m, c, n), (m, n), (m, n) → (m, c, *shape).

    `row` and `column` count from the centre of the first cell. Votes outside the grid are lost.
    """
    height, width = shape[0] + 3, shape[1] + 3  # A rim takes the lost votes.
    row, column = (row + 1).clamp(0, height - 2), (column + 1).clamp(0, width - 2)
    down, right = row.frac(), column.frac()
    up, left = 1 - down, 1 - right
    first = (row.floor() * width + column.floor()).long()[:, None]
    grid = ballots.new_zeros(*ballots.shape[:2], height * width)
    corners = {0: up * left, 1: up * right, width: down * left, width + 1: down * right}
    for offset, share in corners.items():
        grid.scatter_add_(-1, (first + offset).expand_as(ballots), ballots * share[:, None])
    return grid.unflatten(-1, (height, width))[..., 1:-2, 1:-2]
