"""Conic convolution: a 3×3 kernel that is turned at each pixel towards a vanishing point.

With d the unit vector from a pixel p towards the point and n = (−d_y, d_x), the weight in row
b + 1 and column a + 1 reads the map bilinearly at p + a·d + b·n. A point is homogeneous, in
coordinates that run from −1 to 1 between the edges of the map, so it holds at every resolution.
Past its edges a map repeats its rim, since zeros would draw four straight lines around it.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, grid_sample, normalize, pad


def cell_centres(height: int, width: int, device: torch.device) -> Tensor:
    """(height, width, 2) as x, y."""
    axes = [(2 * torch.arange(n, device=device) + 1) / n - 1 for n in (width, height)]
    return torch.stack(torch.meshgrid(*axes, indexing="xy"), -1)


def headings(points: Tensor, centres: Tensor, extent: Tensor) -> Tensor:
    """d, from cells to points on a map `extent` wide and high: (m, 3), (h, w, 2) → (m, h, w, 2)."""
    points = points[:, None, None]
    return normalize((points[..., :2] - centres * points[..., 2:]) * extent, dim=-1)


def taps(heading: Tensor) -> Tensor:
    """Where the nine weights read, row by row, in cells from the centre: (..., 2) → (..., 9, 2)."""
    steps = torch.arange(-1, 2, device=heading.device)
    a, b = steps.repeat(3)[:, None], steps.repeat_interleave(3)[:, None]
    normal = torch.stack([-heading[..., 1], heading[..., 0]], -1)
    return a * heading[..., None, :] + b * normal[..., None, :]


class ConicConv(nn.Module):
    """(m, before, h, w) maps and their (m, 3) points → (m, after, h / stride, w / stride).

    A stride spreads the outputs evenly over the map, so that turning it turns them too.
    """

    def __init__(self, before: int, after: int, stride: int = 1) -> None:
        super().__init__()
        self.stride = stride
        self.kernel = nn.Conv2d(before, after, 3)

    def forward(self, features: Tensor, points: Tensor) -> Tensor:
        height, width = features.shape[-2:]
        shape = math.ceil(height / self.stride), math.ceil(width / self.stride)
        centres, extent = cell_centres(*shape, points.device), points.new_tensor([width, height])
        grid = centres[..., None, :] + taps(headings(points, centres, extent)) * (2 / extent)
        # This gather is ten times as fast on a CPU as `deform_conv2d`, for the same output.
        grid = grid.flatten(1, 2).transpose(1, 2)
        read = grid_sample(features, grid, padding_mode="border", align_corners=False)
        mixed = self.kernel.weight.flatten(1) @ read.flatten(1, 2)
        return (mixed + self.kernel.bias[:, None]).unflatten(-1, shape)  # type: ignore[index]


class EfficientConicConv(nn.Module):
    """The conic convolution for each of K headings over 180°, as one grouped convolution.

    (b, K × before, h, w) → (b, K × after, h, w). Every vanishing point can then pick, at each
    pixel, the map whose heading points at it.
    """

    spread: Tensor

    def __init__(self, before: int, after: int, rotations: int) -> None:
        super().__init__()
        self.kernel = nn.Conv2d(before, after, 3, bias=False)
        angles = torch.arange(rotations) * (math.pi / rotations)
        reads = taps(torch.stack([angles.cos(), angles.sin()], -1))
        # A turned corner lies √2 cells out, so its bilinear weights need a 5×5 kernel.
        x, y = (1 - (reads[..., None] - torch.arange(-2, 3)).abs()).clamp(min=0).unbind(-2)
        self.register_buffer("spread", y[..., None] * x[..., None, :], persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        kernels = torch.einsum("oit,ktyx->koiyx", self.kernel.weight.flatten(2), self.spread)
        padded = pad(features, (2, 2, 2, 2), mode="replicate")
        return conv2d(padded, kernels.flatten(0, 1), groups=len(self.spread))
