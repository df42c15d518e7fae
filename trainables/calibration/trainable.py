"""A camera's calibration as a trainable: each trial is one size of network, cross-validated."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from trainables.calibration.board_aspect import fit_board_aspect, scale_board
from trainables.calibration.folds import held_out_residuals, split
from trainables.lens.averaging import fit_parametric, leading_parameters
from trainables.lens.bundle import Bundle
from trainables.lens.config import LensConfig
from trainables.lens.constraints import Constraints
from trainables.lens.corner_file import photometry_beside
from trainables.lens.fast import FastFit
from trainables.lens.frames import Frames
from trainables.lens.screening import screen

if TYPE_CHECKING:
    from trainables.calibration.assessment import Assessment

_PRICE = 0.003
"""The share of the held-out error that each doubling of the network's weights has to save."""
_BLOCKS = 2
_HOPELESS = 0.003  # Of the diagonal.


@dataclass(frozen=True, kw_only=True)
class CalibrationConfig:
    data: Path
    """A corner file."""
    size: str | None = None
    """Its image size, as `1280x800`, if no .json beside it gives one."""
    width: int = 0
    """Units in each of the network's four hidden layers. 0 is no network."""
    square_pixels: bool = False
    """Whether to fix fx = fy."""
    principal_point: tuple[float, float] | None = None
    """A fixed (cx, cy) in pixels. By default it is fitted."""

    @property
    def constraints(self) -> Constraints:
        if self.principal_point is None:
            return Constraints(square_pixels=self.square_pixels)
        cx, cy = self.principal_point
        return Constraints(square_pixels=self.square_pixels, principal_point=(cx, cy))

    @property
    def lens(self) -> LensConfig:
        depth = 4 if self.width else 0
        return LensConfig(data=self.data, size=self.size, depth=depth, width=self.width or 2)


class CalibrationTrainable:
    """Reports `rms` in pixels on held-out frames, and `score`, which adds a price for size."""

    Config = CalibrationConfig

    def __init__(
        self, config: CalibrationConfig, *, seed: int, device: torch.device, steps: int
    ) -> None:
        self._capture, self._data = config.lens.capture(), config.data
        self._screening = screen(self._capture.training)
        self._config, self._seed = config, seed
        self._step = 0

    # Both are lazy: a restored trial takes the aspect ratio from its checkpoint.
    @cached_property
    def _board_aspect(self) -> float:
        return _estimate_board_aspect(self._screening.kept, self._config.constraints)

    @cached_property
    def _fit(self) -> FastFit:
        frames = scale_board(self._screening.kept, self._board_aspect)
        return FastFit(self._config.lens, frames, self._seed, self._config.constraints)

    @staticmethod
    def check(config: CalibrationConfig) -> None:
        frames = config.lens.capture().training
        if (point := config.principal_point) is not None and not all(
            0 <= value <= side - 1 for value, side in zip(point, frames.size, strict=True)
        ):
            raise ValueError(
                f"principal_point must lie inside the {frames.size[0]}x{frames.size[1]} image, "
                f"got {tuple(point)}."
            )
        if (rms := screen(frames).rms) > max(_HOPELESS * math.hypot(*frames.size), 2):
            raise ValueError(
                f"no one lens explains these corners: they are {rms:.1f} px off. Check the "
                "board's layout, and that all photos are from one camera at one zoom."
            )

    def step(self) -> dict[str, float]:
        """Refit each block once."""
        for _ in range(_BLOCKS):
            self._fit.step()
        self._step += 1
        frames = self._fit.bundle.frames
        rms = frames.rms(held_out_residuals(frames, [fold.lens for fold in self._folds()]))
        weights = sum(weight.numel() for weight in self._fit.network().parameters())
        return {"rms": rms, "score": rms * (1 + _PRICE * math.log2(1 + weights))}

    def state_dict(self) -> dict[str, Any]:
        return {
            "step": self._step,
            "fit": self._fit.state_dict(),
            "board_aspect": self._board_aspect,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._step, self._board_aspect = state["step"], state.get("board_aspect", 1.0)
        vars(self).pop("_fit", None)  # It may hold frames with another aspect ratio.
        self._fit.load_state_dict(state["fit"])

    def assess(self) -> Assessment:
        """Return the final lens with its errors and uncertainties."""
        from trainables.calibration.assessment import assess

        return assess(
            self._capture,
            self._screening,
            self._fit.bundle,
            self._folds(),
            constraints=self._config.constraints,
            board_aspect=self._board_aspect,
        )

    def export(self, folder: Path) -> None:
        """Learn the board's shape too, and write the lens with its report."""
        from trainables.calibration import report

        assessment = self.assess()
        folder.mkdir(parents=True, exist_ok=True)
        lens, photometry = assessment.bundle.lens, photometry_beside(self._data)
        if photometry and photometry["vignetting"]:
            lens = replace(lens, falloff=tuple(photometry["vignetting"].pop("falloff")))
        lens.save(folder)
        report.write(assessment, lens, photometry, self._data, folder)

    def _folds(self) -> list[Bundle]:
        """The same fit again without each fold's frames."""
        frames, constraints = self._fit.bundle.frames, self._config.constraints
        folds = split(fit_parametric(frames, constraints), leading_parameters(frames, constraints))
        if not self._fit.bundle.lens.active_blocks:
            return folds
        fits = [self._fit.anew(fold) for fold in folds]
        for fit in fits:
            for _ in range(_BLOCKS * self._step):
                fit.step()
        return [fit.bundle for fit in fits]


@lru_cache(maxsize=1)  # Every trial of a search has the same frames.
def _estimate_board_aspect(frames: Frames, constraints: Constraints) -> float:
    free = leading_parameters(frames, constraints)
    return fit_board_aspect(fit_parametric(frames, constraints), free)
