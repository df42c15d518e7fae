"""The two networks on the backbone, as in Figure 1 of the supplement."""

import math
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, normalize, pad

from trainables.nvpo.paper.conic import ConicConv, EfficientConicConv, cell_centres, headings
from trainables.nvpo.paper.hourglass import activation

_LAYERS = 6
_GAIN = 8
"""Few pixels lie on lines, so a mean over all of them needs it to reach a decisive logit."""


class Features(NamedTuple):
    maps: Tensor
    """(b, channels, h, w)."""
    cameras: Tensor
    """(b, 3, 3) from directions to points in the coordinates of `conic`."""
    edges: Tensor
    """(b, h, w) from `edge_field`."""


class Vppn(nn.Module):
    """The vanishing point proposal network: features, (n, 3) anchors → (b, n) logits."""

    def __init__(self, before: int, width: int, rotations: int) -> None:
        super().__init__()
        self.rotations = rotations
        channels = (before, *[width] * _LAYERS)
        self.layers = nn.ModuleList(EfficientConicConv(*io, rotations) for io in pairwise(channels))
        self.activations = nn.ModuleList(activation(width) for _ in range(_LAYERS))
        self.linear = nn.Linear(width, 1)
        # Random weights leave the proposals at chance for long. So the first kernel starts as an
        # edge detector along its heading, the others as means along it, and the linear layer too.
        for depth, layer in enumerate(self.layers):
            rows = torch.tensor([0, 1, 0] if depth else [-1, 0, 1])[:, None] / 3
            weight = layer.get_parameter("kernel.weight").data.mul_(0.3)
            weight += torch.eye(*weight.shape[:2])[..., None, None] * rows
        nn.init.constant_(self.linear.weight, 1 / width)
        nn.init.constant_(self.linear.bias, -0.6)

    def forward(self, features: Features, anchors: Tensor) -> Tensor:
        maps = features.maps
        for depth, (layer, activate) in enumerate(zip(self.layers, self.activations, strict=True)):
            maps = layer(maps if depth else maps.repeat(1, self.rotations, 1, 1))
            # All headings are normalised together, or an empty one would look as strong as any.
            stacked = maps.unflatten(1, (self.rotations, -1)).transpose(1, 2)
            maps = activate(stacked).transpose(1, 2).flatten(1, 2)
            if depth % 3 == 2:
                maps = avg_pool2d(maps, 2, ceil_mode=True)

        # The linear layer commutes with the mean over pixels. Done first, it leaves one channel
        # to gather for each anchor.
        height, width = maps.shape[-2:]
        evidence = self.linear(maps.flatten(2).unflatten(1, (self.rotations, -1)).mT)[..., 0]
        points = (anchors @ features.cameras.mT).flatten(0, 1)
        centres = cell_centres(height, width, maps.device)
        x, y = headings(points, centres, points.new_tensor([width, height])).unbind(-1)
        heading = (torch.atan2(y, x) * (self.rotations / math.pi)).view(len(maps), len(anchors), -1)
        below = heading.floor()
        low, high = (evidence.gather(1, (below.long() + i) % self.rotations) for i in (0, 1))
        return _GAIN * low.lerp(high, heading - below).mean(-1)


class ConicBody(nn.Module):
    """Six conic layers and global average pooling: features, (b, k, 3, 3) → (b, k, 2 × width)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        channels = (width + 4, width, width, width, width, 2 * width, 2 * width)
        self.layers = nn.ModuleList(
            ConicConv(*io, stride=1 if depth % 2 else 2)
            for depth, io in enumerate(pairwise(channels))
        )
        self.activations = nn.ModuleList(activation(after) for after in channels[1:])

    def forward(self, features: Features, frames: Tensor) -> Tensor:
        points = frames[:, :, 2] @ features.cameras.mT
        maps = features.maps.repeat_interleave(frames.shape[1], 0)
        maps = torch.cat([maps, _misses(features, frames, points).flatten(0, 1)], 1)
        points = points.flatten(0, 1)
        for layer, activate in zip(self.layers, self.activations, strict=True):
            maps = activate(layer(maps, points))
        return maps.mean((-2, -1)).unflatten(0, frames.shape[:2])


def _misses(features: Features, frames: Tensor, points: Tensor) -> Tensor:
    """How each cell's edge misses each estimate: (b, k, 4, h, w), each of about unit size.

    A few degrees of slant hardly show at the backbone's stride, and pooling forgets on which side
    of the estimate a cell was. So the slant is also given times the cell's ray in the local frame,
    which turns with the image as the update does.
    """
    height, width = features.edges.shape[1:]
    centres = cell_centres(height, width, points.device)
    rays = torch.einsum("bij,hwj->bihw", features.cameras.inverse(), pad(centres, (0, 1), value=1))
    sides = torch.einsum("bkij,bjhw->bkihw", frames[:, :, :2], normalize(rays, dim=1))
    heading = headings(points.flatten(0, 1), centres, points.new_tensor([width, height]))
    heading = torch.view_as_complex(heading).unflatten(0, (*points.shape[:2], 1))
    miss = features.edges[:, None, None] * heading.conj() ** 2
    aligned = miss.real.relu() ** 8
    slant = aligned * miss.imag
    return torch.cat([4 * aligned, 20 * slant, 60 * slant * sides], 2)
