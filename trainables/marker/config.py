"""The settings of the marker trainable."""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

from trainables.marker.camera import Camera
from trainables.marker.corruption import Corruption

_DEFAULTS: dict[str, tuple[float, float]] = {
    # setting: (recipe fast, recipe paper)
    "lr_backbone": (8e-3, 5.677e-5),
    # The supplement's 0.4034 and 67.18 are multipliers of the backbone's rate.
    "lr_head": (1e-2, 0.4034 * 5.677e-5),
    "lr_marker": (0.3, 67.18 * 5.677e-5),
    "batch": (32, 50),
    "updates": (150, 50),
    "rotation": (180, 180),
    "shift": (0.085, 0.05),
    "scale": (0.2, 0.05),
    "shear": (6, 2),
    "motion": (0, 0.2),
    "blur": (2, 0),
    "exposure": (1.5, 0),
    "gamma": (0.8, 0),
    "jitter": (0, 0.1),
    "lighting": (0.3, 0),
    "noise": (0.1, 0.1),
    "noise_spread": (0.9, 0),
}

_RANGES: dict[str, tuple[float, float]] = {
    "lr_backbone": (0, math.inf),
    "lr_head": (0, math.inf),
    "lr_marker": (0, math.inf),
    "batch": (2, 4096),
    "updates": (1, 1_000_000),
    "bound_weight": (0, math.inf),
    "threshold": (0.001, math.inf),
    "rotation": (0, 180),
    "shift": (0, 0.12),
    "scale": (0, 0.5),
    "shear": (0, 45),
    "motion": (0, 1),
    "motion_size": (3, 17),
    "blur": (0, 8),
    "exposure": (0, 10),
    "gamma": (0, 2),
    "jitter": (0, 1),
    "lighting": (0, 1),
    "noise": (0, 1),
    "noise_spread": (0, 1),
    "photos": (8, 4096),
    "photo_tile": (10, 100),
    "photo_tilt": (0, 70),
    "photo_defocus": (0, 20),
    "photo_noise": (0, 1),
    "photo_jpeg": (1, 100),
}


@dataclass(frozen=True, kw_only=True)
class MarkerConfig:
    """A setting left at None takes its recipe's value. A tile is 35 patch pixels across."""

    recipe: Literal["fast", "paper"] = "fast"
    """`fast` is a small network and then photometric alignment; `paper` is MobileNetV3 alone."""
    lr_backbone: float | None = None
    """Adam's rate for the convolutions."""
    lr_head: float | None = None
    """Adam's rate for the layers that give the keypoint and its σ."""
    lr_marker: float | None = None
    """Adam's rate for the marker's values, before the sigmoid."""
    batch: int | None = None
    """Views in an update."""
    updates: int | None = None
    """Updates in a step."""
    bound_weight: float = 30.0
    """In recipe `fast`, the weight in the loss of the marker's log Cramér–Rao bound."""
    threshold: float = 0.2
    """The σ, in patch pixels, above which a tile is rejected."""
    weights: Path | None = None
    """In recipe `paper`, the backbone's model.safetensors. Without it, that is downloaded."""

    rotation: float | None = None
    """Degrees by which a training view turns, either way."""
    shift: float | None = None
    """How far it moves along each axis, as a share of the patch."""
    scale: float | None = None
    """The share by which it grows or shrinks."""
    shear: float | None = None
    """Degrees by which it shears along each axis."""
    motion: float | None = None
    """The chance of motion blur."""
    motion_size: int = 3
    """That blur's length in patch pixels, an odd number."""
    blur: float | None = None
    """The largest σ of Gaussian defocus, in patch pixels. More gives a coarser marker."""
    exposure: float | None = None
    """Half of the views are overexposed, by up to this share, and their whites clip."""
    gamma: float | None = None
    """The tone curve's exponent is up to exp(±gamma)."""
    jitter: float | None = None
    """How far each colour channel's gain and level vary."""
    lighting: float | None = None
    """The share by which the light changes across a tile."""
    noise: float | None = None
    """The largest σ of Gaussian noise, where black to white is 1."""
    noise_spread: float | None = None
    """The share by which a view's noise may be weaker than that."""

    photos: int = 128
    """Validation patches. The export calibrates σ on four times as many, and tests on as many."""
    photo_tile: float = Camera.tile
    """A tile in a validation photo is from this many pixels across to twice as many."""
    photo_tilt: float = Camera.tilt
    """The board's largest tilt, in degrees."""
    photo_defocus: float = Camera.defocus
    """The largest radius of the defocus disc, in the photo's pixels."""
    photo_noise: float = Camera.noise
    """The largest σ of shot noise at full light, which is 1."""
    photo_jpeg: int = Camera.jpeg
    """The lowest JPEG quality."""

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            if not (low <= self.value(name) <= high and math.isfinite(self.value(name))):
                span = f"from {low} to {high}" if math.isfinite(high) else f"{low} or more"
                raise ValueError(f"{name} must be {span}, not {self.value(name)}.")
        if self.motion_size % 2 == 0:
            raise ValueError("motion_size must be odd.")
        if self.weights and self.recipe != "paper":
            raise ValueError("weights are for recipe paper. Recipe fast trains from scratch.")

    def value(self, name: str) -> Any:
        """The setting, or its recipe's value for it."""
        given = getattr(self, name)
        return _DEFAULTS[name][self.recipe == "paper"] if given is None else given

    def corruption(self) -> Corruption:
        return Corruption(**{field.name: self.value(field.name) for field in fields(Corruption)})

    def camera(self) -> Camera:
        return Camera(**{field.name: self.value(f"photo_{field.name}") for field in fields(Camera)})
