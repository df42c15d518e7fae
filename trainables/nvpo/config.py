"""The settings of the vanishing-point trainable."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Layout = Literal["labels", "su3", "natural_scene", "holicity", "nyu_vp", "york_urban"]

RENDERED_SIZE = 384

_LIMITS = {
    "iterations": (1, 64),
    "scales": (1, 64),
    "width": (4, 512),
    "rotations": (1, 180),
    "batch": (1, 4096),
    "updates": (1, 10**7),
    "scenes": (1, 10**9),
    "validation": (1, 10**5),
    "size": (32, 2048),
    "workers": (0, 256),
    "repeat": (0, 10**9),
}


@dataclass(frozen=True, kw_only=True)
class NvpoConfig:
    recipe: Literal["fast", "paper"] = "fast"
    """`fast` reads line segments; `paper` is conic convolutions on an hourglass, for a GPU."""
    variant: Literal["full", "no_multi_scale", "no_shared_weights"] = "full"
    """The rows of the supplement's Table 1."""
    cap: float = 20.0
    """S: the largest scale of an update, in degrees."""
    gamma: float = 0.7
    """The ratio of each scale to the one before."""
    scales: int = 10
    """D: how many scales there are."""
    iterations: int = 8
    """Updates of each estimate, in training and by default in `detect`."""
    width: int | None = None
    """Channels of the first layers. By default 16 in recipe `fast` and 64 in `paper`."""
    rotations: int = 32
    """K: rotated kernels over 180° in the proposal network of recipe `paper`."""

    lr: float | None = None
    """Adam's rate. By default 3e-3 in recipe `fast` and 1e-4 in `paper`."""
    batch: int = 8
    """Scenes in each update of the weights."""
    updates: int | None = None
    """In each step. By default 50; in recipe `paper`, the supplement's epochs over all steps."""
    repeat: int = 0
    """Another number gives other weights and batches under the same seed of the search."""
    workers: int = 0
    """Processes that read or render scenes beside the trial's own."""

    data: Path | None = None
    """A folder of labelled photos. Without one, scenes are rendered."""
    layout: Layout = "labels"
    """How `data` is laid out: with a labels.csv, or as one of the public benchmarks."""
    scenes: int = 2000
    """Rendered training scenes."""
    validation: int = 200
    """The most scenes that are scored after each step."""
    size: int | None = None
    """Pixels along a rendered scene, 384 by default. Recipe `paper` also scales photos to it."""

    def __post_init__(self) -> None:
        for name, (least, most) in _LIMITS.items():
            value = getattr(self, name)
            if value is not None and not least <= value <= most:
                raise ValueError(f"{name} must be from {least} to {most:,}.")
        if self.lr is not None and not self.lr > 0:
            raise ValueError("lr must be above 0.")
        if not 0 < self.cap <= 90:
            raise ValueError("cap must be above 0 and at most 90 degrees.")
        if not 0 < self.gamma < 1:
            raise ValueError("gamma must be above 0 and below 1.")
