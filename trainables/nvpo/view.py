"""A photo file as an upright pinhole image, with its camera as given, from EXIF or assumed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from trainables.geometry import centred_pinhole, focal_for
from trainables.nvpo.exif import StaleExifError, read_exif_focal
from trainables.photos import read_photo

ASSUMED_VIEW = 60
"""Degrees along the longer side."""

_NARROWEST, _WIDEST = 1, 150


@dataclass(frozen=True, eq=False)
class View:
    image: np.ndarray
    """(h, w, 3) uint8 RGB."""
    camera: np.ndarray
    """(3, 3) of `image`."""
    source: Literal["focal", "lens", "exif", "assumed"]
    pixel: Callable[[np.ndarray], np.ndarray | None]
    """Where a direction lies in the upright photo, if anywhere: (3,) → (2,)."""
    stale_exif_reason: str | None = None


def pinhole_view(path: Path, focal: float | None, centre: tuple[float, float] | None) -> View:
    """`focal` and `centre` are in pixels of the upright photo. EXIF stands in for `focal`."""
    image = read_photo(path)
    height, width = image.shape[:2]
    if focal is not None and not _plausible(focal, max(width, height)):
        raise ValueError(
            f"{path}: a focal length of {focal:g} px is no field of view from {_NARROWEST}° to "
            f"{_WIDEST}° on a photo of {width}x{height}. Give it in pixels, not millimetres."
        )
    if centre and not (np.abs(centre) < 10 * max(width, height)).all():
        raise ValueError(f"{path}: the principal point {centre} is nowhere near the photo.")
    stale_exif_reason = None
    try:
        known = focal or read_exif_focal(path, width, height)
    except StaleExifError as error:
        known, stale_exif_reason = None, str(error)
    if known and not _plausible(known, max(width, height)):
        known = None
    camera = centred_pinhole(known or focal_for(ASSUMED_VIEW, max(width, height)), width, height)
    camera[:2, 2] = centre or camera[:2, 2]
    view = View(image, camera, "assumed", partial(_pinhole_pixel, camera), stale_exif_reason)
    return replace(view, source="focal" if focal else "exif") if known else view


def _plausible(focal: float, pixels: int) -> bool:
    return focal_for(_WIDEST, pixels) <= focal <= focal_for(_NARROWEST, pixels)


def _pinhole_pixel(camera: np.ndarray, direction: np.ndarray) -> np.ndarray | None:
    return (camera @ direction)[:2] / direction[2] if abs(direction[2]) > 1e-9 else None
