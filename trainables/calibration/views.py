"""Straightened views through a lens: where each of their pixels comes from in a photo."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from trainables.geometry import centred_pinhole, focal_for, shortest_focal
from trainables.lens import Lens

_WIDEST_PINHOLE = 120
_LONGEST_PANORAMA = 8192
_BAND = 256  # Rows at a time.


@dataclass(frozen=True, eq=False)
class View:
    size: tuple[int, int]
    focal: float
    """Pixels a radian at the centre."""
    towards: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, ...]]
    """A ray's x, y and z from a pixel's offsets from the centre, in focal lengths."""

    @property
    def matrix(self) -> np.ndarray:
        return centred_pinhole(self.focal, *self.size)

    def sources(self, lens: Lens, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(rows, columns, 2) pixels of the photo."""
        cx, cy = self.matrix[:2, 2]
        x, y = np.meshgrid((columns - cx) / self.focal, (rows - cy) / self.focal)
        return lens.project(np.stack(self.towards(x, y), -1))

    def maps(self, lens: Lens) -> tuple[np.ndarray, np.ndarray]:
        """x and y for `cv2.remap`."""
        columns, rows = map(np.arange, self.size)
        bands = np.array_split(rows, math.ceil(len(rows) / _BAND))
        both = np.concatenate([self.sources(lens, columns, band).astype("f4") for band in bands])
        return both[..., 0].copy(), both[..., 1].copy()


def pinhole(lens: Lens, degrees: float | None = None) -> View:
    """So many degrees across, or else the widest view that the photo fills."""
    if degrees is not None and not 0 < degrees < 180:
        raise ValueError("a pinhole view is between 0° and 180° across.")
    columns, rows = (np.linspace(0, side - 1, 17) for side in lens.size)

    def view(focal: float) -> View:
        return View(lens.size, focal, lambda x, y: (x, y, np.ones_like(x)))

    def filled(focal: float) -> bool:
        sources = view(focal).sources(lens, columns, rows)
        return bool(((sources >= 0) & (sources <= np.subtract(lens.size, 1))).all())

    focal = focal_for(degrees or _WIDEST_PINHOLE, lens.size[0])
    return view(focal if degrees else shortest_focal(filled, focal))


def equirectangular(lens: Lens, degrees: float | None = None) -> View:
    """Longitude by latitude, as fine as the photo's centre. By default the whole sphere."""
    if degrees is not None and not 0 < degrees <= 360:
        raise ValueError("an equirectangular view is between 0° and 360° across.")
    across = math.radians(degrees or 360)
    width = 2 * math.ceil(min(across * lens.matrix[0, 0], _LONGEST_PANORAMA) / 2)
    height = round(width * min(math.pi / across, 1))
    return View(
        (width, height),
        width / across,
        lambda x, y: (np.cos(y) * np.sin(x), np.sin(y), np.cos(y) * np.cos(x)),
    )


VIEWS = {"pinhole": pinhole, "equirectangular": equirectangular}
