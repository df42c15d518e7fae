"""The lenses of the Lensfun database, with their distortion and their vignetting."""

import difflib
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self
from xml.etree import ElementTree

import numpy as np

_FULL_FRAME_HALF_DIAGONAL_MM = math.hypot(18, 12)
_PROJECTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "RECTILINEAR": np.tan,
    "FISHEYE": lambda angle: angle,
    "FISHEYE_EQUISOLID": lambda angle: 2 * np.sin(angle / 2),
    "FISHEYE_STEREOGRAPHIC": lambda angle: 2 * np.tan(angle / 2),
}


@dataclass(frozen=True)
class Profile:
    """A Lensfun lens at one focal length."""

    projection: str
    focal: float
    """In half heights of the image."""
    distortion: np.polynomial.Polynomial
    """From the ideal radius to the real one, both in half heights."""
    vignetting: np.polynomial.Polynomial
    """From the real radius to the share of the light that arrives, wide open."""

    @classmethod
    def look_up(cls, name: str, focal_mm: float | None = None) -> Self:
        """The profile with that model name, by default at its shortest focal length."""
        lenses = profiled_lenses()
        lens = next((lenses[model] for model in lenses if model.lower() == name.lower()), None)
        if lens is None:
            containing = [model for model in lenses if name.lower() in model.lower()]
            close = containing or difflib.get_close_matches(name, lenses, cutoff=0)
            raise ValueError(f"lens {name!r} has no Lensfun profile. Did you mean {close[0]!r}?")
        focals = [calibration.focal for calibration in lens.calib_distortion]
        focal_mm = min(focals) if focal_mm is None else focal_mm
        if not min(focals) - 0.01 <= focal_mm <= max(focals) + 0.01:
            raise ValueError(
                f"focal {focal_mm:g} is outside the {min(focals):g} to {max(focals):g} mm "
                f"that Lensfun has for {lens.model}."
            )
        calibration = lens.interpolate_distortion(focal_mm)
        a, b, c = calibration.terms
        coefficients = {
            "PTLENS": [0, 1 - a - b - c, c, b, a],
            "POLY3": [0, 1 - a, 0, a],
            "POLY5": [0, 1, 0, a, 0, b],
        }[calibration.model.name]
        # Lensfun's unit is the half height for distortion, and the half diagonal for vignetting.
        aspect_ratio = _read_aspect_ratios()[lens.model.strip(), round(lens.crop_factor, 3)]
        half_diagonal = math.hypot(aspect_ratio, 1)
        focal = focal_mm * lens.crop_factor / (_FULL_FRAME_HALF_DIAGONAL_MM / half_diagonal)
        distortion = np.polynomial.Polynomial(coefficients)
        return cls(lens.type.name, focal, distortion, _vignetting(lens, focal_mm, half_diagonal))

    def radius(self, angle: np.ndarray) -> np.ndarray:
        """Where rays land that are so many radians off axis, in half heights."""
        return self.distortion(self.focal * _PROJECTIONS[self.projection](angle))

    @cached_property
    def field(self) -> tuple[np.ndarray, np.ndarray]:
        """Rising angles and their radii, out to the image's corner or the rim of the lens.

        A profile is fitted inside the image circle, and may fold outside it. The rim is put where
        its slope has fallen to a third.
        """
        angles = np.radians(np.linspace(0, 80 if self.projection == "RECTILINEAR" else 100, 8000))
        radii = self.radius(angles)
        slopes = np.gradient(radii)
        inside = np.logical_and.accumulate((slopes > slopes[0] / 3) & (radii < 1.45))
        return angles[inside], radii[inside]


@cache
def profiled_lenses() -> dict[str, Any]:
    """The lenses that ship with lensfunpy and can be simulated, each on its largest sensor."""
    try:
        import lensfunpy  # Here, because it needs a system library that real cameras do not.
    except ImportError as error:
        raise ValueError(
            f"Synthetic cameras need lensfunpy and GLib (apt install libglib2.0-0): {error}"
        ) from error
    lenses = sorted(lensfunpy.Database(load_common=False).lenses, key=lambda x: -x.crop_factor)
    return {x.model: x for x in lenses if x.calib_distortion and x.type.name in _PROJECTIONS}


@cache
def _read_aspect_ratios() -> dict[tuple[str, float], float]:
    """Return the aspect ratio of each profile's sensor, by lens model and crop factor.

    lensfunpy does not expose it, so it is read from the database files that lensfunpy loads.
    """
    import lensfunpy

    aspect_ratios = {}
    for path in sorted(Path(lensfunpy.__file__).parent.glob("db_files/*.xml")):
        for lens in ElementTree.parse(path).iterfind("lens"):
            width, _, height = lens.findtext("aspect-ratio", "3:2").partition(":")
            crop_factor = round(float(np.float32(lens.findtext("cropfactor", "1"))), 3)
            for model in lens.iterfind("model"):
                key = (model.text or "").strip(), crop_factor
                aspect_ratios[key] = float(width) / float(height or 1)
    return aspect_ratios


def _vignetting(lens: Any, focal_mm: float, half_diagonal: float) -> np.polynomial.Polynomial:
    if not lens.calib_vignetting:
        return np.polynomial.Polynomial([1])
    nearest = min(
        lens.calib_vignetting, key=lambda c: (abs(c.focal - focal_mm), c.aperture, -c.distance)
    )
    k1, k2, k3 = nearest.terms
    span = -half_diagonal, half_diagonal
    return np.polynomial.Polynomial([1, 0, k1, 0, k2, 0, k3], domain=span)
