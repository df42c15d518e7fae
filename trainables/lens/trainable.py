"""The lens as a trainable: fitted on some training frames and scored on the rest."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from trainables.lens import poses
from trainables.lens.config import LensConfig
from trainables.lens.fast import FastFit
from trainables.lens.frames import Frames
from trainables.lens.paper import PHOTOMETRIC_EPOCH, PaperFit
from trainables.lens.photometric.vignetting import fit_vignetting
from trainables.lens.recipes import begin, refinement
from trainables.photos import check_size, find_photo
from trainables.stored import store

_NETWORK_FORMAT_VERSION = 2


class LensTrainable:
    """Reports `rms`: pixels on validation frames, with the lens frozen and every corner counted."""

    Config = LensConfig

    def __init__(self, config: LensConfig, *, seed: int, device: torch.device, steps: int) -> None:
        self._config, self._seed, self._device = config, seed, device
        self._capture = config.capture()
        fitted, validation = self._capture.hold_out()
        self._validation = validation.to(device)
        self._fit = self._recipe(fitted)
        self._step = 0

    @staticmethod
    def check(config: LensConfig) -> None:
        frames = config.capture().training
        if config.photos:
            for name in frames.names:
                check_size(find_photo(config.photos, name), frames.size)

    @staticmethod
    def grace_steps(config: LensConfig) -> int:
        """A cut before the photometric loss joins would judge another loss than the last."""
        return PHOTOMETRIC_EPOCH if config.recipe == "paper" and config.fits_pixels else 1

    def step(self) -> dict[str, float]:
        self._fit.step()
        self._step += 1
        bundle = self._fit.bundle
        held_out = poses.held_out_residuals(bundle.lens, self._validation)
        return {
            "rms": self._validation.rms(held_out),
            "train_rms": bundle.frames.rms(bundle.residuals),
        }

    def state_dict(self) -> dict[str, Any]:
        return {"step": self._step, "fit": self._fit.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._step = state["step"]
        self._fit.load_state_dict(state["fit"])

    def export(self, folder: Path) -> None:
        """Fit again on all the training frames, for as many steps, and score the test frames."""
        from trainables.lens.plots import plot_fit

        fit = self._recipe(self._capture.training)
        for _ in range(self._step):
            fit.step()
        bundle, test = fit.bundle, self._capture.test.to(self._device)
        metrics = {"train_rms": bundle.frames.rms(bundle.residuals)}
        shown = "training", bundle.frames, bundle.residuals
        if len(test):
            residuals = poses.held_out_residuals(bundle.lens, test)
            metrics["test_rms"] = test.rms(residuals)
            shown = "test", test, residuals
        if self._capture.skipped:
            metrics["skipped_frames"] = len(self._capture.skipped)
        lens = bundle.lens.seen_at(bundle.frames.pixels.flatten(0, 1))
        if not self._config.data:
            metrics["true_rms"] = self._config.synthetic().true_error(lens.project)
        if self._config.fits_pixels:
            refined = refinement(self._config, self._capture.training.to(self._device))
            if vignetting := fit_vignetting(refined):
                lens = replace(lens, falloff=vignetting.falloff)

        folder.mkdir(parents=True, exist_ok=True)
        lens.save(folder)
        store(folder / "network.safetensors", fit.network().state_dict(), _NETWORK_FORMAT_VERSION)
        (folder / "metrics.json").write_text(json.dumps(metrics, indent=2) + "\n")
        plot_fit(bundle.lens, *shown).savefig(folder / "fit.png")

    def _recipe(self, frames: Frames) -> FastFit | PaperFit:
        return begin(self._config, frames.to(self._device), self._seed)
