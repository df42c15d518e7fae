"""The backbone: one hourglass of depth 4 at stride 4, as in NeurVPS (Zhou et al., 2019)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, conv2d, interpolate, max_pool2d, pad

STRIDE = 4


def activation(channels: int) -> nn.Sequential:
    """Group normalisation, since batch statistics would differ between iterations, and a ReLU."""
    return nn.Sequential(nn.GroupNorm(1, channels), nn.ReLU())


def backbone(width: int) -> nn.Sequential:
    """(b, 1, h, w) → (b, width, h / 4, w / 4), each cell centred on its 4 × 4 pixels."""
    return nn.Sequential(
        nn.Conv2d(1, width, 8, stride=2, padding=3),
        _Residual(width),
        nn.MaxPool2d(2),
        _Residual(width),
        _Hourglass(width, depth=4),
        _Residual(width),
        activation(width),
    )


def edge_field(grey: Tensor) -> Tensor:
    """The structure tensor of each cell: (b, 1, h, w) in 0–255 → (b, h / 4, w / 4), complex.

    Its angle is twice that of the cell's edge. Its size runs from 0, where the cell is flat or has
    no one direction, to 1.
    """
    scharr = grey.new_tensor([[-3, 0, 3], [-10, 0, 10], [-3, 0, 3]]) / 32
    padded = pad(grey, (1, 1, 1, 1), mode="replicate")
    x, y = conv2d(padded, torch.stack([scharr, scharr.T])[:, None]).unbind(1)
    products = torch.stack([y * y - x * x, -2 * x * y, x * x + y * y], 1)
    real, imaginary, energy = avg_pool2d(products, 2 * STRIDE, STRIDE, STRIDE // 2).unbind(1)
    return torch.complex(real, imaginary) / (energy + 4)


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential()
        for _ in range(2):
            self.branch.extend([activation(width), nn.Conv2d(width, width, 3, padding=1)])
        for parameter in self.branch[-1].parameters():
            nn.init.zeros_(parameter)  # The block starts as the identity.

    def forward(self, features: Tensor) -> Tensor:
        return features + self.branch(features)


class _Hourglass(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.gate = nn.Parameter(torch.zeros(width, 1, 1))  # At first, sharp edges alone.
        self.skip = _Residual(width)
        waist = _Hourglass(width, depth - 1) if depth > 1 else _Residual(width)
        self.coarse = nn.Sequential(_Residual(width), waist, _Residual(width))

    def forward(self, features: Tensor) -> Tensor:
        coarse = self.coarse(max_pool2d(features, 2, ceil_mode=True))
        return self.skip(features) + self.gate * interpolate(coarse, features.shape[-2:])
