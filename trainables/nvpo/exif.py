"""The focal length in a photo's EXIF, unless a resize or a crop has made it stale.

Editors keep the optical tags. A crop invalidates the 35 mm equivalent, and a resize that rewrites
the pixel dimensions invalidates the focal plane resolution.
"""

import math
import numbers
from functools import cache
from pathlib import Path

from PIL import ExifTags, Image

_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
_MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
_CAMERA_ASPECT_RATIOS = (1, 5 / 4, 4 / 3, 3 / 2, 16 / 9)
_ASPECT_RATIO_TOLERANCE = 0.02
_FOCAL_TOLERANCE = 0.1
_MIN_SENSOR_PIXEL_COUNT = 1_900_000
_MIN_SMALL_SENSOR_PIXEL_COUNT, _SMALL_SENSOR_DIAGONAL_MM = 7_000_000, 25
_MAX_SMALL_SENSOR_PITCH_MM = 0.0035
"""Below APS-C size, a sensor has either that many pixels or a pixel pitch under this."""


class StaleExifError(ValueError):
    """The tags describe the photo before an edit."""


def read_exif_focal(path: Path, width: int, height: int) -> float | None:
    """Return the focal length in pixels of the `width` by `height` photo, or None without tags.

    Raises StaleExifError if the tags contradict the photo or each other.
    """
    with Image.open(path) as file:
        exif = file.getexif()
        tags = exif.get_ifd(ExifTags.IFD.Exif)

    def get_number(name: str) -> float:
        """Return NaN for a tag that is missing or invalid, so that comparisons are false."""
        value = tags.get(ExifTags.Base[name])
        return float(value) if isinstance(value, numbers.Real) and float(value) > 0 else math.nan

    shorter, longer = sorted([get_number("ExifImageWidth"), get_number("ExifImageHeight")])
    unit = _MM_PER_UNIT.get(tags.get(ExifTags.Base.FocalPlaneResolutionUnit, 2), math.nan)
    pitch_mm, focal_mm = unit / get_number("FocalPlaneXResolution"), get_number("FocalLength")
    sensor_focal = focal_mm / pitch_mm * max(width, height) / longer
    pixels_per_mm = math.hypot(width, height) / _FULL_FRAME_DIAGONAL_MM
    equivalent_focal = get_number("FocalLengthIn35mmFilm") * pixels_per_mm
    focal = next((f for f in (equivalent_focal, sensor_focal) if math.isfinite(f)), None)
    if focal is None:
        return None

    aspect_ratio = max(width, height) / min(width, height)
    if abs(longer / shorter / aspect_ratio - 1) > _ASPECT_RATIO_TOLERANCE:
        raise StaleExifError(f"the photo was cropped from {longer:.0f}x{shorter:.0f}")
    if math.isnan(equivalent_focal):
        make, model = (str(exif.get(ExifTags.Base[name], "")) for name in ("Make", "Model"))
        equivalent_focal = focal_mm * _look_up_crop_factor(make, model) * pixels_per_mm
    if math.isfinite(equivalent_focal + sensor_focal):
        if abs(sensor_focal / equivalent_focal - 1) > _FOCAL_TOLERANCE:
            raise StaleExifError(
                f"it gives {equivalent_focal:.0f} px if the photo was resized, and "
                f"{sensor_focal:.0f} px if it was cropped"
            )
    elif all(abs(aspect_ratio / r - 1) > _ASPECT_RATIO_TOLERANCE for r in _CAMERA_ASPECT_RATIOS):
        raise StaleExifError(f"the aspect ratio of {aspect_ratio:.2f} indicates a crop")
    elif math.isfinite(sensor_focal) and not _is_plausible_sensor(longer, shorter, pitch_mm):
        raise StaleExifError(
            f"a sensor of {longer:.0f}x{shorter:.0f} pixels on {longer * pitch_mm:.1f}x"
            f"{shorter * pitch_mm:.1f} mm indicates a resize or a crop"
        )
    return focal


def _is_plausible_sensor(width: float, height: float, pitch_mm: float) -> bool:
    is_small = math.hypot(width, height) * pitch_mm < _SMALL_SENSOR_DIAGONAL_MM
    if is_small and pitch_mm > _MAX_SMALL_SENSOR_PITCH_MM:
        return width * height >= _MIN_SMALL_SENSOR_PIXEL_COUNT
    return width * height >= _MIN_SENSOR_PIXEL_COUNT


@cache
def _look_up_crop_factor(make: str, model: str) -> float:
    """Return the camera's crop factor from Lensfun, or NaN if the camera or Lensfun is missing."""
    make, model = make.strip("\0 "), model.strip("\0 ")
    if not (make and model):
        return math.nan
    try:
        import lensfunpy
    except ImportError:  # It needs GLib, which `vanish` does not require.
        return math.nan
    cameras = lensfunpy.Database(load_common=False).cameras
    factors = {
        camera.crop_factor
        for camera in cameras
        if (camera.maker.lower(), camera.model.lower()) == (make.lower(), model.lower())
    }
    return factors.pop() if len(factors) == 1 else math.nan
