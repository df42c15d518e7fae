"""A photo through a view's maps, with its depth, its colour profile and its orientation kept."""

from pathlib import Path

import cv2
import numpy as np
import tifffile
from PIL import Image

from trainables import orientation


def straighten(
    photo: Path, maps: tuple[np.ndarray, np.ndarray], result: Path, gain: np.ndarray | None = None
) -> None:
    """The pixels stay in the sensor's frame, as the lens is. No other metadata is copied.

    `gain` multiplies the colour of each pixel of the result.
    """
    pixels = cv2.imdecode(np.fromfile(photo, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None or not cv2.haveImageWriter(result.suffix):
        raise ValueError(f"{photo} is damaged, or not a PNG, JPEG, TIFF or the like.")
    with Image.open(photo) as image:
        pixels = orientation.turned_back(pixels, orientation.decoders_turn(image))
        tag = image.getexif().get(orientation.TAG, 1)
        profile = None if image.mode == "CMYK" else image.info.get("icc_profile")
    straight = cv2.remap(pixels, *maps, cv2.INTER_CUBIC)
    if gain is not None:
        colours = np.atleast_3d(straight)[..., :3]  # A fourth channel is transparency.
        lit = colours * gain[..., None]
        if colours.dtype.kind != "f":
            lit = lit.round().clip(max=np.iinfo(colours.dtype.name).max)
        colours[:] = lit
    write = _write_tiff if result.suffix.lower() in (".tif", ".tiff") else _write
    write(result, straight, tag, profile)


def _write(path: Path, pixels: np.ndarray, tag: int, profile: bytes | None) -> None:
    exif = Image.Exif()
    exif[orientation.TAG] = tag
    metadata = {
        cv2.IMAGE_METADATA_EXIF: tag != 1 and exif.tobytes().removeprefix(b"Exif\0\0"),
        cv2.IMAGE_METADATA_ICCP: profile,
    }
    chunks = {kind: np.frombuffer(chunk, np.uint8) for kind, chunk in metadata.items() if chunk}
    _, data = cv2.imencodeWithMetadata(path.suffix, pixels, [*chunks], [*chunks.values()])
    path.write_bytes(data.tobytes())


def _write_tiff(path: Path, pixels: np.ndarray, tag: int, profile: bytes | None) -> None:
    """OpenCV writes no metadata into a TIFF, and Pillow no colour of 16 bits."""
    tifffile.imwrite(
        path,
        pixels if pixels.ndim == 2 else pixels[..., [2, 1, 0, 3][: pixels.shape[2]]],
        photometric="minisblack" if pixels.ndim == 2 else "rgb",
        compression="zlib",
        iccprofile=profile,
        extratags=[(orientation.TAG, "H", 1, tag, True)],
    )
