"""The body of the polar NVPO: ordinary convolutions on the lines that pass near an estimate.

A line is placed by its azimuth about the estimate and by the angle at which it misses it. The lines
of a vanishing point δ away then lie on one sinusoid of amplitude δ, which the layers learn to read.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from trainables.nvpo.fast.votes import BALLOTS, Ballots, Voters, tally

_AZIMUTHS, _MISSES = 24, 24
_FINEST, _WIDEST = math.radians(0.3), math.radians(14)
"""Misses are on an asinh scale: even up to the finest, logarithmic from there to the widest."""
_STRIDES = (1, 2, 1, 2, 1, 2)


class PolarBody(nn.Module):
    """Six layers and global average pooling: voters, (b, k, 3, 3) frames → (b, k, 4 × width)."""

    coordinates: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.ballots = Ballots()
        # Pooling forgets where a vote was, so each cell is told its place.
        axes = torch.linspace(-1, 1, _AZIMUTHS), torch.linspace(-1, 1, _MISSES)
        coordinates = torch.stack(torch.meshgrid(*axes, indexing="ij"))
        self.register_buffer("coordinates", coordinates, persistent=False)
        channels = (BALLOTS + 3, width, 2 * width, 2 * width, 3 * width, 3 * width, 4 * width)
        self.layers = nn.Sequential()
        for (before, after), stride in zip(pairwise(channels), _STRIDES, strict=True):
            convolution = nn.Conv2d(before, after, 3, stride, padding=1)
            self.layers.extend([convolution, nn.GroupNorm(1, after), nn.ReLU(inplace=True)])

    def forward(self, voters: Voters, frames: Tensor) -> Tensor:
        votes = polar_votes(voters, self.ballots(voters.cues), frames).log1p()
        image = torch.cat([votes, self.coordinates.expand(len(votes), -1, -1, -1)], 1)
        image = image.contiguous(memory_format=torch.channels_last)
        return self.layers(image).mean((-2, -1)).unflatten(0, frames.shape[:2])


def polar_votes(voters: Voters, ballots: Tensor, frames: Tensor) -> Tensor:
    """(b × k, BALLOTS + 1, azimuths, misses) for the estimates with these local frames."""
    along, across, miss = (frames @ voters.normals[:, None].mT).flatten(0, 1).unbind(1)
    sign = torch.ones_like(across).copysign(across)  # A normal and its opposite are one line.
    azimuth = torch.atan2(sign * along, sign * across) / math.pi
    miss = sign * miss / _FINEST
    miss = (miss + (miss**2 + 1).sqrt()).log() / (2 * math.asinh(_WIDEST / _FINEST))

    # The nearer a segment is to the estimate, the less an error in its orientation moves its line.
    nearness = (frames[:, :, 2] @ voters.rays.mT)[:, :, None] ** 2
    ballots = ballots[:, None].expand(-1, frames.shape[1], -1, -1)
    ballots = torch.cat([ballots, ballots[:, :, :1] * nearness], 2).flatten(0, 1)
    row, column = (azimuth + 0.5) * (_AZIMUTHS - 1), (miss + 0.5) * (_MISSES - 1)
    return tally(ballots, row, column, (_AZIMUTHS, _MISSES))
