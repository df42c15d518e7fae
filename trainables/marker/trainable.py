"""The marker as a trainable: trained on one renderer and scored on another."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from trainables.marker.config import MarkerConfig
from trainables.marker.marker import Keypoints, Marker
from trainables.marker.networks import pretrained_backbone
from trainables.marker.recipes import RECIPES

# Seeds of three sets of photos. They are the same in every trial and every search.
_VALIDATION, _CALIBRATION, _TEST = range(3)

_MEAN_IN_SIGMAS = math.sqrt(math.pi / 2)
"""The mean length of a 2-D Gaussian error."""


class MarkerTrainable:
    """Reports `rms`: patch pixels on validation photos, with rejected tiles counted too."""

    Config = MarkerConfig

    def __init__(
        self, config: MarkerConfig, *, seed: int, device: torch.device, steps: int
    ) -> None:
        self._config = config
        self._recipe = RECIPES[config.recipe](config, seed, device, steps * config.value("updates"))

    @staticmethod
    def check(config: MarkerConfig) -> None:
        if config.recipe == "paper":
            pretrained_backbone(config.weights)

    def step(self) -> dict[str, float]:
        losses = [self._recipe.update() for _ in range(self._config.value("updates"))]
        loss = float(torch.stack(losses).mean())
        if not math.isfinite(loss):
            return {"rms": math.nan, "loss": loss}
        marker = self._recipe.marker()
        patches, truth = self._photograph(marker, self._config.photos, _VALIDATION)
        xy, sigma = marker.locate(patches)
        return {
            "rms": _rms(xy - truth),
            "network_rms": _rms(marker.guess(patches).xy - truth),
            "rejected": _share(sigma.isinf()),
            "loss": loss,
        }

    def state_dict(self) -> dict[str, Any]:
        return self._recipe.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._recipe.load_state_dict(state)

    def export(self, folder: Path) -> None:
        """Calibrate σ on one fresh set of photos, and score the result on another."""
        from trainables.marker.plots import plot_sigma

        marker, count = self._recipe.marker(), 4 * self._config.photos
        patches, truth = self._photograph(marker, count, _CALIBRATION)
        network, alignment = (_scale(found, truth) for found in marker.measure(patches))
        marker = replace(marker, network_scale=network, alignment_scale=alignment)

        patches, truth = self._photograph(marker, count, _TEST)
        xy, sigma = marker.locate(patches)
        error, kept = (xy - truth).norm(dim=1), sigma.isfinite()
        metrics = {"test_rms": _rms(xy - truth), "rejected": _share(~kept)}
        if kept.any():
            metrics |= {f"within_{k}_sigma": _share((error < k * sigma)[kept]) for k in (1, 2)}

        folder.mkdir(parents=True, exist_ok=True)
        marker.save(folder)
        picture = np.tile(marker.tile, (3, 3, 1))
        Image.fromarray((255 * picture).round().astype(np.uint8)).save(folder / "marker.png")
        plot_sigma(error.numpy(), sigma.numpy()).savefig(folder / "sigma.png")
        (folder / "metrics.json").write_text(json.dumps(metrics, indent=2) + "\n")

    def _photograph(self, marker: Marker, count: int, seed: int) -> tuple[Tensor, Tensor]:
        patches, truth = self._config.camera().photograph(marker.tile, count, seed)
        return torch.from_numpy(patches), torch.from_numpy(truth)


def _scale(found: Keypoints, truth: Tensor) -> float:
    """The factor on σ that gives the errors a Gaussian's mean length, with blunders capped."""
    ratios = ((found.xy - truth).norm(dim=1) / found.sigma)[found.sigma.isfinite()]
    if not len(ratios):
        return 1.0
    return float(ratios.clamp(max=4 * ratios.median()).mean()) / _MEAN_IN_SIGMAS


def _rms(errors: Tensor) -> float:
    return float(errors.square().sum(1).mean().sqrt())


def _share(flags: Tensor) -> float:
    return float(flags.double().mean())
