"""The settings of the lens trainable."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

import numpy as np

from trainables.lens.corner_file import parse_size, read_corners
from trainables.lens.frames import Capture
from trainables.lens.network import InvertibleResNet
from trainables.lens.photometric.patterns import Kind, pattern_of
from trainables.lens.photometric.rendering import Photos
from trainables.lens.synlens import Profile, Scene, Target
from trainables.lens.synlens.studio import Studio
from trainables.photos import find_photo, read_photo

MAX_WEIGHTS = 1_000_000_000


@dataclass(frozen=True, kw_only=True)
class LensConfig:
    recipe: Literal["fast", "paper"] = "fast"
    """`fast` is Gauss-Newton on a parametric lens and the readouts; `paper` is Adam on all."""
    depth: int = 4
    """Hidden layers in all, split over two residual blocks. 0 is no network."""
    width: int = 1024
    """Units in each hidden layer."""
    input_scale: float = 4.0
    """Radians by which a first-layer unit turns from the image's centre to its edge, RMS."""
    lr: float = 1e-4
    """Adam's rate in recipe `paper`."""

    data: Path | None = None
    """A corner file. Without one, the settings from `lens` on make a synthetic camera."""
    size: str | None = None
    """The corner file's image size, as `1280x800`, if no .json beside it gives one."""
    photos: Path | None = None
    """The folder of the photos that the corner file's frames are named after."""
    board: Kind = "chessboard"
    """What the photos show."""
    marker: Path | None = None
    """The `best/` that a learned board was made from; by default the shipped marker."""
    photometric: bool | None = None
    """Whether to fit the pixels too. By default with `photos`, or a synthetic `paper`."""

    lens: str = "Canon EF 24mm f/2.8"
    """A model name in the Lensfun database."""
    focal: float | None = None
    """In millimetres; by default the lens's shortest."""
    glass: float = 1.5
    """Pixels, RMS, by which a pane of uneven glass shifts rays. 0 is no pane."""
    noise: float = 0.0
    """Standard deviation, in pixels, of the noise on each coordinate of a corner."""
    scene: int = 0
    """Seeds the pane, the poses and the noise. It is apart from the search's seed."""
    reduced: bool = False
    """16 views of 12 × 12 corners, in place of 60 of 24 × 24."""

    def __post_init__(self) -> None:
        for name in ("depth", "glass", "noise", "scene"):
            if not getattr(self, name) >= 0:
                raise ValueError(f"{name} must be 0 or more.")
        for name in ("input_scale", "lr"):
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be above 0.")
        if self.width < 2:
            raise ValueError("width must be 2 or more.")
        if self.depth * self.width**2 > MAX_WEIGHTS:
            raise ValueError(f"depth × width² is over the limit of {MAX_WEIGHTS:,} weights.")
        if self.recipe == "paper" and not self.depth:
            raise ValueError("recipe paper needs a depth of 1 or more.")
        if self.photos and not self.data:
            raise ValueError("photos need their corners: set data to what parfocal detect wrote.")
        if self.photometric and self.data and not self.photos:
            raise ValueError("photometric needs the photos: set photos to their folder.")

    @property
    def fits_pixels(self) -> bool:
        usual = bool(self.photos) if self.data else self.recipe == "paper"
        return usual if self.photometric is None else self.photometric

    def capture(self) -> Capture:
        if self.data:
            return read_corners(Path(self.data), parse_size(self.size) if self.size else None)
        return self.synthetic().capture(self.noise)

    def synthetic(self) -> Scene:
        camera = self.lens, self.focal, self.glass, self.scene
        return _scene(*camera, self.board, self.marker, self.reduced)

    def photos_of_frames(self) -> Photos | None:
        """None unless the pixels are to be fitted."""
        if not self.fits_pixels:
            return None
        pattern = pattern_of(self.board, self.marker)
        if folder := self.photos:
            return Photos(pattern, lambda name: read_photo(find_photo(folder, name), upright=False))
        return Photos(pattern, _photographer(self.synthetic()))

    def network(self, seed: int) -> InvertibleResNet:
        return InvertibleResNet(self.depth, self.width, self.input_scale, seed)


@lru_cache(maxsize=1)  # The trials of a search share a camera, and so its photos.
def _scene(
    lens: str,
    focal: float | None,
    glass: float,
    seed: int,
    board: Kind,
    marker: Path | None,
    reduced: bool,
) -> Scene:
    side, views = (12, 16) if reduced else (24, 60)
    target = Target.of(board, side, side, marker)
    return Scene(Profile.look_up(lens, focal), target, glass=glass, seed=seed, views=views)


@lru_cache(maxsize=1)
def _photographer(scene: Scene) -> Callable[[str], np.ndarray]:
    return cache(Studio(scene).photograph)
