"""Training the marker and its network together, in the paper's way or in a faster one."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from trainables.marker.config import MarkerConfig
from trainables.marker.cpu_layers import swap_slow_layers
from trainables.marker.marker import Marker
from trainables.marker.networks import NETWORKS, Prediction, pretrained_backbone
from trainables.marker.pattern import PRINTED, TILE, ColourPattern, SymmetricPattern, variance_bound

_SHARPEST = 0.7
"""The σ, in patch pixels, by which its pixels and its lens blur even a camera in focus."""
_UNALIASED = 63
"""Pixels along a tile that keep its sharp edges from folding into lower frequencies."""


class Recipe:
    """Gaussian negative log-likelihood, by Adam at three rates."""

    Pattern: type[ColourPattern] | type[SymmetricPattern]
    betas = (0.9, 0.999)

    def __init__(self, config: MarkerConfig, seed: int, device: torch.device, updates: int) -> None:
        self._config, self._updates, self._done = config, updates, 0
        self._corruption = config.corruption()
        self._generator = torch.Generator().manual_seed(seed)
        # Layers draw their first weights from the global generator.
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            self.pattern, self.network = self.Pattern(), NETWORKS[config.recipe]()
        self._prepare(device)
        self.network.to(device).to(memory_format=torch.channels_last)
        self.pattern.to(device)
        backbone, head = self.network.backbone, self.network.head
        self._parts = nn.ModuleDict({"backbone": backbone, "head": head, "marker": self.pattern})
        groups = [{"params": part.parameters()} for part in self._parts.values()]
        self._adam = torch.optim.Adam(groups, betas=self.betas, fused=True)

    def update(self) -> Tensor:
        """Learn from one batch, and return its loss."""
        for name, group in zip(self._parts, self._adam.param_groups, strict=True):
            group["lr"] = self._config.value(f"lr_{name}") * self._decay(self._done / self._updates)
        tile, batch = self.pattern(TILE), self._config.value("batch")
        views, keypoints = self._corruption.apply(tile, batch, self.network.side, self._generator)
        loss = self._loss(self.network(views), keypoints)
        self._adam.zero_grad()
        loss.backward()
        self._clip()
        self._adam.step()
        self._done += 1
        return loss.detach()

    def marker(self) -> Marker:
        """The marker as it stands, on the CPU, with σ not yet calibrated."""
        tile = self.pattern(PRINTED).detach().cpu().permute(1, 2, 0).expand(-1, -1, 3)
        network, config = copy.deepcopy(self.network).cpu().eval(), self._config
        return Marker(config.recipe, tile.contiguous().numpy(), network, config.threshold)

    def state_dict(self) -> dict[str, Any]:
        return {
            "done": self._done,
            "parts": self._parts.state_dict(),
            "adam": self._adam.state_dict(),
            "generator": self._generator.get_state(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._done = state["done"]
        self._parts.load_state_dict(state["parts"])
        self._adam.load_state_dict(state["adam"])
        self._generator.set_state(state["generator"])

    def _prepare(self, device: torch.device) -> None:
        """Change the fresh network before it trains."""

    def _loss(self, prediction: Prediction, keypoints: Tensor) -> Tensor:
        return prediction.negative_log_likelihood(keypoints)

    def _decay(self, progress: float) -> float:
        """The factor on all rates, when a share of the updates is done."""
        return 1.0

    def _clip(self) -> None:
        """Limit the gradients before they are used."""


class PaperRecipe(Recipe):
    """A colour marker and a pretrained MobileNet, at constant rates."""

    Pattern = ColourPattern

    def _prepare(self, device: torch.device) -> None:
        self.network.backbone.load_state_dict(pretrained_backbone(self._config.weights))
        if device.type == "cpu":
            swap_slow_layers(self.network)


class FastRecipe(Recipe):
    """The network only has to bring the alignment close, so the marker also serves the alignment.

    It descends the Cramér–Rao bound, which the alignment nearly reaches.
    """

    Pattern = SymmetricPattern
    betas = (0.9, 0.99)

    def _loss(self, prediction: Prediction, keypoints: Tensor) -> Tensor:
        votes = (prediction.votes - keypoints[:, None]).norm(dim=-1).mean()
        tile = self.pattern(_UNALIASED)[0]
        defocus = self._corruption.blur * torch.linspace(0, 1, 8, device=tile.device)
        bound = variance_bound(tile, (defocus.square() + _SHARPEST**2).sqrt()).mean().log()
        likelihood = super()._loss(prediction, keypoints)
        return likelihood + 0.3 * votes + self._config.bound_weight * bound

    def _decay(self, progress: float) -> float:
        return min(1, max(0, 1 - progress) / 0.7)

    def _clip(self) -> None:
        nn.utils.clip_grad_norm_(self.network.parameters(), 2)


RECIPES: dict[str, type[Recipe]] = {"fast": FastRecipe, "paper": PaperRecipe}
