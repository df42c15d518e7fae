"""A photo through a calibrated lens, as an upright pinhole image."""

import math
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from trainables.geometry import centred_pinhole, focal_for, shortest_focal
from trainables.lens import Lens
from trainables.nvpo.scene import back_project
from trainables.nvpo.view import View
from trainables.orientation import to_upright
from trainables.photos import read_photo

_WIDEST = 110
"""Degrees along the longer side."""


@dataclass(frozen=True, eq=False)
class _Sensor:
    """A lens is calibrated on the sensor, whichever way up the photo is shown."""

    lens: Lens
    stored: np.ndarray
    """(2,) the width and height in the file, which may be a scaled copy."""
    to_upright: np.ndarray
    """(2, 2)."""

    @property
    def shown(self) -> np.ndarray:
        return np.abs(self.to_upright @ self.stored)

    def project(self, rays: np.ndarray) -> np.ndarray:
        """(..., 3) in the upright frame → (..., 2) stored pixels from the image's centre."""
        turned = np.concatenate([rays[..., :2] @ self.to_upright, rays[..., 2:]], -1)
        return ((self.lens.project(turned) + 0.5) / self.lens.size - 0.5) * self.stored

    def sees(self, rays: np.ndarray) -> bool:
        return bool((np.abs(self.project(rays)) <= self.stored / 2).all())

    def pixel(self, direction: np.ndarray) -> np.ndarray | None:
        """A calibration says nothing of what lies outside the photo, so that has no pixel."""
        if not self.sees(direction):
            return None
        return self.to_upright @ self.project(direction) + (self.shown - 1) / 2


def lens_view(path: Path, lens: Lens) -> View:
    """The widest pinhole image that the photo fills, since a blank rim would add false lines."""
    photo = read_photo(path, upright=False)
    height, width = photo.shape[:2]
    if not math.isclose(width / lens.size[0], height / lens.size[1], rel_tol=0.005):
        raise ValueError(
            f"{path} is stored as {width}x{height}, and the lens was calibrated on "
            f"{lens.size[0]}x{lens.size[1]}. Give photos that were neither cropped nor turned."
        )
    with Image.open(path) as file:
        sensor = _Sensor(lens, np.array([width, height]), to_upright(file))

    # The map is smooth, so the lens is asked on a grid and the rest is interpolated.
    size, cells = sensor.shown, np.minimum(sensor.shown, 768)
    grid = (np.stack(np.meshgrid(*map(np.arange, cells)), -1) + 0.5) * size / cells - 0.5
    rim = np.concatenate([grid[0], grid[-1], grid[:, 0], grid[:, -1]])[::8]
    focal = shortest_focal(
        lambda focal: sensor.sees(back_project(centred_pinhole(focal, *size), rim)),
        focal_for(_WIDEST, size.max()),
    )
    camera = centred_pinhole(focal, *size)
    sources = sensor.project(back_project(camera, grid)) + (sensor.stored - 1) / 2
    x, y = cv2.split(cv2.resize(sources.astype(np.float32), size.tolist()))
    image = cv2.remap(photo, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return View(image, camera, "lens", sensor.pixel)
