"""The network of recipe `fast`, and how it is trained."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from trainables.geometry import rotation
from trainables.nvpo.config import NvpoConfig
from trainables.nvpo.fast.polar import PolarBody
from trainables.nvpo.fast.votes import Voters, voters
from trainables.nvpo.fast.voting import LineVoting
from trainables.nvpo.network import Inputs, Network
from trainables.nvpo.optimizer import Optimizer, displace
from trainables.nvpo.scene import Scene
from trainables.nvpo.segments import find_segments

_PROPOSAL_RATE = 8e-3
"""Apart from `lr`, which a search chooses for the optimizer alone, so that any winner proposes."""
_TARGET_BLUR = math.radians(3)
_FARTHEST_START = math.radians(9)
_JITTER = math.radians(0.7)
_WRONG_FOCAL = 0.3
"""The share of training scenes that come with a wrong focal length."""


class FastNetwork(Network):
    def __init__(self, config: NvpoConfig) -> None:
        super().__init__(config)
        width = config.width or 16
        self.voting = LineVoting()
        self.optimizer = Optimizer(lambda: PolarBody(width), 4 * width, config)

    @staticmethod
    def prepare(scene: Scene, config: NvpoConfig) -> tuple[np.ndarray, ...]:
        return voters(find_segments(scene))

    def encode(self, inputs: Inputs) -> Voters:
        return Voters(*inputs)

    def score(self, features: Voters) -> Tensor:
        return self.voting(features)

    def augment(
        self, inputs: Inputs, directions: Tensor, generator: torch.Generator
    ) -> tuple[Inputs, Tensor]:
        """Jitter, roll, mirror, zoom and crop. Segments are geometry, so no pixel is resampled."""
        rays, normals, cues = inputs
        draws = torch.rand(8, len(rays), generator=generator).to(rays.device)
        roll, mirror, wrong, zoom, crop, bearing, depth, jitter = draws
        # Rendered lines are exactly parallel, and built ones are not.
        tilt = torch.randn(*rays.shape[:2], 1, generator=generator).to(rays.device)
        tilt = tilt * (_JITTER * (3 * jitter - 2).relu())[:, None, None]
        normals = normals + tilt * torch.linalg.cross(rays, normals)
        zoom = torch.where(wrong < _WRONG_FOCAL, 1.6 ** (2 * zoom - 1), 1)
        stretch = torch.stack([zoom.copysign(mirror - 0.5), zoom, torch.ones_like(zoom)], -1)
        spin = rotation(2 * math.pi * roll[:, None] * rays.new_tensor([0, 0, 1]))

        def moved(vectors: Tensor, scale: Tensor) -> Tensor:
            return normalize((vectors * scale[:, None]) @ spin, dim=-1)

        bearing = 2 * math.pi * bearing[:, None]
        outward = rays[..., 0] * bearing.cos() + rays[..., 1] * bearing.sin()
        kept = (outward <= depth[:, None] * outward.amax(1, keepdim=True)) | (crop[:, None] > 0.3)
        inputs = moved(rays, stretch), moved(normals, 1 / stretch), cues * kept[..., None]
        return inputs, moved(directions, stretch)

    def starts(self, directions: Tensor, generator: torch.Generator) -> Tensor:
        distance = _FARTHEST_START * torch.rand(directions.shape[:2], generator=generator)
        return displace(directions, distance, generator)[:, None]

    def loss(self, logits: Tensor, angles: Tensor, errors: Tensor) -> Tensor:
        targets = (-((angles.amin(1) / _TARGET_BLUR) ** 2) / 2).exp().expand_as(logits)
        # The logarithm keeps directions that no line shows from drowning out the rest.
        precision = (errors / math.radians(0.2)).log1p().sum() / max(errors.numel(), 1)
        return 30 * binary_cross_entropy_with_logits(logits, targets) + precision

    def adam(self) -> torch.optim.Optimizer:
        groups: list[dict[str, Any]] = [
            {"params": self.optimizer.parameters()},
            {"params": self.voting.parameters(), "lr": _PROPOSAL_RATE},
        ]
        return torch.optim.AdamW(groups, self.config.lr or 3e-3, (0.9, 0.99), fused=True)

    def rate(self, progress: float) -> float:
        return min(0.1 + progress / 0.02, 1, 2 * (1 - progress))
