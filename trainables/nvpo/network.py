"""What the two recipes have in common: proposals and an optimizer on shared inputs."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trainables.nvpo.anchors import fibonacci_lattice, suppress
from trainables.nvpo.config import NvpoConfig
from trainables.nvpo.optimizer import Optimizer
from trainables.nvpo.scene import Scene

Inputs = tuple[Tensor, ...]
"""What `Network.prepare` gives for each scene of a batch, stacked."""


class Network(nn.Module, ABC):
    anchors: Tensor
    optimizer: Optimizer

    def __init__(self, config: NvpoConfig) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("anchors", fibonacci_lattice(), persistent=False)

    @staticmethod
    @abstractmethod
    def prepare(scene: Scene, config: NvpoConfig) -> tuple[np.ndarray, ...]:
        """The work that has no weights. The arrays have the same shapes for every scene."""

    @abstractmethod
    def encode(self, inputs: Inputs) -> Any:
        """The features that the proposals and the optimizer read."""

    @abstractmethod
    def score(self, features: Any) -> Tensor:
        """(rounds, b, anchors) logits. The last round is the answer."""

    @abstractmethod
    def augment(
        self, inputs: Inputs, directions: Tensor, generator: torch.Generator
    ) -> tuple[Inputs, Tensor]:
        """A training batch and its (b, k, 3) true directions, changed at random."""

    @abstractmethod
    def starts(self, directions: Tensor, generator: torch.Generator) -> Tensor:
        """Where the optimizer sets out in training: (b, k, 3) → (b, starts, k, 3)."""

    @abstractmethod
    def loss(self, logits: Tensor, angles: Tensor, errors: Tensor) -> Tensor:
        """From `score`, `angles_to_truth` and the optimizer's (iterations, n) errors in radians."""

    @abstractmethod
    def adam(self) -> torch.optim.Optimizer:
        """The gradient method, with each group of weights at its full rate."""

    @abstractmethod
    def rate(self, progress: float) -> float:
        """The share of the full rate when this share of the training is done."""

    def propose(self, features: Any, count: int) -> tuple[Tensor, Tensor]:
        """The best anchors (b, count, 3) and their probabilities (b, count)."""
        logits = self.score(features)[-1]
        kept = suppress(logits, self.anchors, count)
        return self.anchors[kept], logits.gather(-1, kept).sigmoid()
