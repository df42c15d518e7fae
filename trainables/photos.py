"""Photos, as cameras and phones save them."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from trainables.orientation import decoders_turn, turned_back

MAX_PIXELS = 120_000_000
SUFFIXES = (".bmp", ".heic", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")


def list_files(given: Iterable[Path], suffixes: Sequence[str] = SUFFIXES) -> list[Path]:
    """Each of these files once, and those with such `suffixes` in each of these folders."""
    paths = []
    for path in given:
        if not path.exists():
            raise ValueError(f"{path} does not exist.")
        inside = [p for p in path.glob("[!.]*") if p.suffix.lower() in suffixes]
        if path.is_dir() and not inside:
            raise ValueError(f"{path} holds no photos ({' '.join(suffixes)}).")
        paths += sorted(inside) or [path]
    return list({path.resolve(): path.parent.resolve() / path.name for path in paths}.values())


def find_photo(folder: Path, name: str) -> Path:
    """The photo that a frame is named after, with or without its suffix."""
    endings = ("", *SUFFIXES, *(suffix.upper() for suffix in SUFFIXES))
    for path in (Path(folder, name + ending) for ending in endings):
        if path.is_file():
            return path
    raise ValueError(f"{folder} has no photo for the frame {name}. Name frames after their photos.")


def check_size(photo: Path, size: tuple[int, int]) -> None:
    with Image.open(photo) as image:
        width, height = np.abs(image.size @ decoders_turn(image))
    if (width, height) != size:
        raise ValueError(
            f"{photo} is stored as {width}x{height}, and the camera has {size[0]}x{size[1]}. "
            "Give photos that were not resized, cropped or turned."
        )


def read_photo(path: str | PathLike[str], *, upright: bool = True) -> np.ndarray:
    """The photo at `path` as (h, w, 3) uint8 RGB, with white behind what is transparent.

    `upright` turns it as its EXIF orientation says, which is how a viewer shows it. Calibration
    wants it off, so that a pixel is the same place on the sensor in every photo.

    Raises ValueError with the file and the cause.
    """
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if upright:
                return _to_rgb(ImageOps.exif_transpose(image))
            turn = decoders_turn(image)
            return turned_back(_to_rgb(image), turn)
    except Image.DecompressionBombError:
        cause = f"it is over the limit of {MAX_PIXELS // 10**6} megapixels."
    except UnidentifiedImageError:
        cause = "it is not an image that Pillow reads. Save it as PNG, JPEG or TIFF."
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or f"it cannot be decoded: {error}"
    raise ValueError(f"{path}: {cause}")


def _to_rgb(image: Image.Image) -> np.ndarray:
    if image.mode.startswith(("I", "F")):
        # Pillow would clip these at 255. Sensors of 10 to 14 bits fill only a part of the range.
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0).clip(0)
        white = 2 ** int(values.max()).bit_length() - 1
        image = Image.fromarray((values * (255 / max(white, 1))).round().clip(0, 255).astype("u1"))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.array(image.convert("RGB"))
