"""One calibration of a synthetic camera by one method, as a trainable of a single step."""

import itertools
import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import torch

from trainables.experiments.opencv_baseline import fit_opencv
from trainables.lens.averaging import fit_parametric
from trainables.lens.config import LensConfig
from trainables.lens.frames import Frames
from trainables.lens.recipes import begin
from trainables.lens.start import CORNERS
from trainables.lens.synlens import Scene

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STEPS = {"fast": 2, "paper": 50}
_KNOTS = (5, 8, 12, 16, 24)


@dataclass(frozen=True, kw_only=True)
class ComparisonConfig:
    method: Literal["opencv", "mrcal", "fast", "photometric", "paper"] = "fast"
    """A peer, or a recipe. `photometric` is `fast` with its photometric step."""
    lens: str = LensConfig.lens
    """A model name in the Lensfun database."""
    noise: float = 0.0
    """The keypoints' standard deviation, in percent of their spacing."""
    glass: float = 0.0
    """Pixels, RMS, by which a pane of uneven glass shifts rays."""
    scene: int = 0
    """Seeds the pane, the poses and the noise."""

    def __post_init__(self) -> None:
        if not self.noise >= 0:
            raise ValueError("noise must be 0 or more.")

    def for_lens(self) -> LensConfig:
        camera = partial(LensConfig, lens=self.lens, glass=self.glass, scene=self.scene)
        return camera(
            noise=self.noise / 100 * camera().synthetic().spacing,
            recipe="paper" if self.method == "paper" else "fast",
            photometric=self.method in ("photometric", "paper"),
        )


class Comparison:
    """Reports `true_rms`: pixels between the fitted projection and the true one.

    A peer starts from the true camera, and its best model is chosen by that very error.
    """

    Config = ComparisonConfig

    def __init__(
        self, config: ComparisonConfig, *, seed: int, device: torch.device, steps: int
    ) -> None:
        self._method, self._config = config.method, config.for_lens()
        self._seed, self._device = seed, device

    @staticmethod
    def check(config: ComparisonConfig) -> None:
        config.for_lens()

    @staticmethod
    def plot_trials(trials: list[dict[str, Any]]) -> "Figure":
        from trainables.experiments import plots

        several = len({trial["noise"] for trial in trials}) > 1
        return plots.against_noise(trials) if several else plots.histogram(trials)

    def step(self) -> dict[str, float]:
        scene, frames = self._config.synthetic(), self._config.capture().training
        peer = {"opencv": _opencv, "mrcal": _mrcal}.get(self._method)
        return {"true_rms": peer(scene, frames) if peer else self._ours(frames)}

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """A step starts from nothing."""

    def _ours(self, frames: Frames) -> float:
        fit = begin(self._config, frames.to(self._device), self._seed)
        for _ in range(_STEPS[self._config.recipe]):
            fit.step()
        return self._config.synthetic().true_error(fit.bundle.lens.project)


def _opencv(scene: Scene, frames: Frames) -> float:
    return min(scene.true_error(model.through) for model in fit_opencv(frames, [scene.matrix]))


def _mrcal(scene: Scene, frames: Frames) -> float:
    """Knots are added for as long as that helps."""
    from trainables.experiments.mrcal_baseline import Lattice, fit_mrcal

    truth, best = fit_parametric(scene.capture().training.thinned(CORNERS)).lens, math.inf
    splines = fit_mrcal(frames, Lattice(frames), truth, warp=False, densities=_KNOTS)
    for pair in itertools.batched(splines, 2):
        if (error := min(scene.true_error(spline.project) for spline in pair)) > best:
            break
        best = error
    return best
