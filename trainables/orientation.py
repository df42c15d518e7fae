"""EXIF orientation: how a viewer turns the pixels that the sensor gave."""

import numpy as np
from PIL import ExifTags, Image

TAG = ExifTags.Base.Orientation
_TO_UPRIGHT = {
    2: [[-1, 0], [0, 1]],
    3: [[-1, 0], [0, -1]],
    4: [[1, 0], [0, -1]],
    5: [[0, 1], [1, 0]],
    6: [[0, -1], [1, 0]],
    7: [[0, -1], [-1, 0]],
    8: [[0, 1], [-1, 0]],
}


def to_upright(image: Image.Image) -> np.ndarray:
    """(2, 2) from x and y on the sensor to those on the screen, of an image not yet loaded."""
    return np.array(_TO_UPRIGHT.get(image.getexif().get(TAG, 1), [[1, 0], [0, 1]]))


def decoders_turn(image: Image.Image) -> np.ndarray:
    """`to_upright` for a TIFF, which both Pillow and OpenCV turn unasked, and else no turn."""
    return to_upright(image) if image.format == "TIFF" else np.eye(2, dtype=int)


def turned_back(pixels: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """(h, w, ...) pixels as they were before a (2, 2) turn."""
    along_x, along_y = turn.sum(1)
    flipped = pixels[::along_y, ::along_x]
    return np.ascontiguousarray(flipped if turn[0, 0] else flipped.swapaxes(0, 1))
