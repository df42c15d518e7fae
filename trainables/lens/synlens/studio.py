"""A scene's views as photos, by tracing rays to the board's picture."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from trainables.lens.synlens.scene import SIDE, Scene

_GAMMA = 2.2
_RAYS = 2
"""Along each side of a pixel."""
_INK, _PAPER, _WALL = 0.04, 0.85, 0.25
"""Reflectances."""


@dataclass(frozen=True, eq=False)
class Studio:
    """Each view has its own exposure, and a lamp of its own that lights the board unevenly."""

    scene: Scene
    blur: float = 0.8
    """Pixels of defocus, as a Gaussian's σ."""
    noise: float = 0.02
    """Shot noise at full white, as a share of it."""

    def vignetting(self, pixels: np.ndarray) -> np.ndarray:
        """(..., 2) → (...) the pixel value relative to the optical centre's."""
        radius = np.linalg.norm(pixels - (SIDE - 1) / 2, axis=-1) / (SIDE / 2)
        return self.scene.profile.vignetting(radius).clip(0) ** (1 / _GAMMA)

    def photograph(self, view: str) -> np.ndarray:
        """(SIDE, SIDE) uint8 grey."""
        scene, pose = self.scene, self.scene.poses[view]
        rng = np.random.default_rng([scene.seed, list(scene.poses).index(view)])
        from_dots = np.linalg.inv(scene.target.to_dots)
        hit = cv2.transform(self._rays, np.linalg.inv(pose[:, [0, 1, 3]] @ from_dots))
        depth = hit[..., 2].clip(1e-6)
        x, y = ((hit[..., axis] / depth).clip(-9, 3e4) for axis in (0, 1))

        dots_per_ray = np.linalg.norm(pose[:, 3]) / from_dots[0, 0] / self._rays_per_radian
        page = cv2.GaussianBlur(self._page * _lamp(self._page.shape, rng), (0, 0), dots_per_ray / 2)
        light = cv2.remap(page, x, y, cv2.INTER_LINEAR, borderValue=(_WALL,)) * self._passed
        light = cv2.GaussianBlur(light, (0, 0), _RAYS * self.blur) if self.blur else light
        light = cv2.resize(light, (SIDE, SIDE), interpolation=cv2.INTER_AREA) * rng.uniform(0.6, 1)
        light += self.noise * np.sqrt(light) * rng.standard_normal(light.shape, np.float32)
        return (255 * light.clip(0, 1) ** (1 / _GAMMA)).round().astype(np.uint8)

    @cached_property
    def _page(self) -> np.ndarray:
        return _INK + (_PAPER - _INK) * (self.scene.target.picture / np.float32(255)) ** _GAMMA

    @property
    def _rays_per_radian(self) -> float:
        return self.scene.profile.focal * _RAYS * SIDE / 2

    @cached_property
    def _rays(self) -> np.ndarray:
        return np.nan_to_num(self.scene.unproject(_samples())).astype(np.float32)

    @cached_property
    def _passed(self) -> np.ndarray:
        return (self.vignetting(_samples()) ** _GAMMA * self._rays.any(-1)).astype(np.float32)


def _samples() -> np.ndarray:
    line = (np.arange(_RAYS * SIDE) + 0.5) / _RAYS - 0.5
    return np.stack(np.meshgrid(line, line), -1)


def _lamp(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """The light on a page from a point some three widths above it, and up to two to a side."""
    aside, above = rng.uniform(-2, 2, 2), rng.uniform(2.5, 3.5)
    y, x = (np.arange(-side // 2, side // 2, dtype=np.float32) / max(shape) for side in shape)
    squared = np.square(x - float(aside[0])) + np.square(y - float(aside[1]))[:, None] + above**2
    return (squared.min() / squared) ** 1.5
