"""The neural vanishing point optimizer (NVPO): a learned update, applied again and again."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from trainables.geometry import local_frame, turn
from trainables.nvpo.config import NvpoConfig


def displace(directions: Tensor, distance: Tensor, generator: torch.Generator) -> Tensor:
    """Directions moved by `distance` radians, each a random way: (..., 3), (...) → (..., 3)."""
    bearing = 2 * math.pi * torch.rand(distance.shape, generator=generator)
    step = distance.tan()[..., None] * torch.stack([bearing.cos(), bearing.sin()], -1)
    return turn(directions, step.to(directions))


class MultiScaleHead(nn.Module):
    """Σᵢ S γⁱ softmax(w)ᵢ tanh(xᵢ) for each of two axes: (..., channels) → (..., 2) radians.

    With one scale it is a plain tanh, the supplement's NVPO-MSE.
    """

    scales: Tensor

    def __init__(self, channels: int, cap: float, gamma: float, scales: int) -> None:
        super().__init__()
        self.linear = nn.Linear(channels, 4 * scales)
        sequence = math.radians(cap) * gamma ** torch.arange(scales)
        self.register_buffer("scales", sequence, persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        weights, estimates = self.linear(features).unflatten(-1, (2, 2, -1)).unbind(-3)
        return (self.scales * weights.softmax(-1) * estimates.tanh()).sum(-1)


class Optimizer(nn.Module):
    """Each `body` maps an image's features and (b, k, 3, 3) local frames to (b, k, channels)."""

    def __init__(self, body: Callable[[], nn.Module], channels: int, config: NvpoConfig) -> None:
        super().__init__()
        copies = config.iterations if config.variant == "no_shared_weights" else 1
        scales = 1 if config.variant == "no_multi_scale" else config.scales
        self.bodies = nn.ModuleList(body() for _ in range(copies))
        self.heads = nn.ModuleList(
            MultiScaleHead(channels, config.cap, config.gamma, scales) for _ in range(copies)
        )

    def forward(self, features: Any, starts: Tensor, iterations: int) -> Tensor:
        """The starts, then the estimates after each iteration: (b, k, 3) → (1 + t, b, k, 3)."""
        path = [starts]
        for iteration in range(iterations):
            copy = min(iteration, len(self.bodies) - 1)
            current = path[-1].detach()  # Each update answers for its own error alone.
            step = self.heads[copy](self.bodies[copy](features, local_frame(current)))
            path.append(turn(current, step))
        return torch.stack(path)
