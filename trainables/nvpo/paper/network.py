"""The network of recipe `paper`, and how the supplement trains it on each data set."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, binary_cross_entropy_with_logits

from trainables.geometry import pinhole
from trainables.nvpo.config import RENDERED_SIZE, Layout, NvpoConfig
from trainables.nvpo.network import Inputs, Network
from trainables.nvpo.optimizer import Optimizer, displace
from trainables.nvpo.paper.heads import ConicBody, Features, Vppn
from trainables.nvpo.paper.hourglass import STRIDE, backbone, edge_field
from trainables.nvpo.scene import Scene


class Schedule(NamedTuple):
    epochs: int = 40
    decay: int = 30
    """The epoch from which the rate is a tenth."""
    shape: tuple[int, int] = (512, 512)
    """Height and width of the network's input."""
    flip: bool = False


SCHEDULES: dict[Layout, Schedule] = {
    "su3": Schedule(),
    "natural_scene": Schedule(160, 120, flip=True),
    "holicity": Schedule(30, 24),
    "nyu_vp": Schedule(shape=(480, 640)),
    # The supplement trains on neither of these. The last also serves rendered scenes.
    "york_urban": Schedule(shape=(480, 640)),
    "labels": Schedule(shape=(RENDERED_SIZE, RENDERED_SIZE)),
}
_FARTHEST_START = math.radians(8)
_POSITIVE_WEIGHT = 30.0
"""One anchor in some hundreds is a positive."""


class PaperNetwork(Network):
    def __init__(self, config: NvpoConfig) -> None:
        super().__init__(config)
        width = config.width or 64
        self.schedule = SCHEDULES[config.layout]
        self.backbone = backbone(width)
        self.vppn = Vppn(width, width // 2, config.rotations)
        self.optimizer = Optimizer(lambda: ConicBody(width), 2 * width, config)
        for parameter in self.optimizer.heads.parameters():
            nn.init.zeros_(parameter)  # Random steps would teach it to take only the finest scale.

    @staticmethod
    def prepare(scene: Scene, config: NvpoConfig) -> tuple[np.ndarray, ...]:
        """The image, stretched to the input's shape, and its camera in `conic`'s coordinates."""
        shape = SCHEDULES[config.layout].shape
        longer = config.size or max(shape)
        height, width = (STRIDE * round(n * longer / max(shape) / STRIDE) for n in shape)
        scene = scene.resized(width, height)
        to_map = pinhole(2 / width, 2 / height, 1 / width - 1, 1 / height - 1)
        return scene.image, (to_map @ scene.camera).astype(np.float32)

    def encode(self, inputs: Inputs) -> Features:
        images, cameras = inputs
        # Brightness says nothing about direction, and would drown the edges for many updates.
        grey = images[:, None].float()
        detail = grey - avg_pool2d(grey, 5, stride=1, padding=2, count_include_pad=False)
        return Features(self.backbone((detail / 8).tanh()), cameras, edge_field(grey))

    def score(self, features: Features) -> Tensor:
        return self.vppn(features, self.anchors)[None]

    def augment(
        self, inputs: Inputs, directions: Tensor, generator: torch.Generator
    ) -> tuple[Inputs, Tensor]:
        if not self.schedule.flip:
            return inputs, directions
        images, cameras = inputs
        flipped = (torch.rand(len(images), 1, 1, generator=generator) < 0.5).to(images.device)
        mirror = torch.where(flipped, cameras.new_tensor([-1, 1, 1]), 1)
        images = torch.where(flipped, images.flip(-1), images)
        return (images, mirror.mT * cameras * mirror), directions * mirror

    def starts(self, directions: Tensor, generator: torch.Generator) -> Tensor:
        """Opposite pairs, so that what a scene adds to both cancels in the gradient."""
        distance = _FARTHEST_START * torch.rand(directions.shape[:2], generator=generator)
        one = displace(directions, distance, generator)
        return torch.stack(
            [one, 2 * (one * directions).sum(-1, keepdim=True) * directions - one], 1
        )

    def loss(self, logits: Tensor, angles: Tensor, errors: Tensor) -> Tensor:
        nearest = (angles == angles.amin(-1, keepdim=True)) & angles.isfinite()
        proposals = binary_cross_entropy_with_logits(
            logits[0], nearest.any(1).float(), pos_weight=logits.new_tensor(_POSITIVE_WEIGHT)
        )
        return proposals + errors.sum() / max(errors.numel(), 1) / math.radians(10)

    def adam(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.config.lr or 1e-4, fused=True)

    def rate(self, progress: float) -> float:
        return 1.0 if progress < self.schedule.decay / self.schedule.epochs else 0.1
