"""Image sizes for detection, and the subpixel refinement of corners at full size."""

import cv2
import numpy as np
from scipy.spatial import KDTree

_MAX_DETECTION_SIDE = 1600
WINDOW_LIMITS = 2, 40
"""Half sides in pixels."""
_CRITERIA = cv2.TERM_CRITERIA_COUNT + cv2.TERM_CRITERIA_EPS, 40, 1e-3


def convert_to_grayscale(photo: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return an RGB `photo` in grayscale, at full size and downscaled for detection."""
    gray = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)
    return gray, resize_image(gray, min(1, _MAX_DETECTION_SIDE / max(gray.shape)))


def resize_image(image: np.ndarray, scale: float) -> np.ndarray:
    size = [max(1, round(side * scale)) for side in image.shape[::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if scale <= 1 else cv2.INTER_CUBIC)


def rescale_pixels(pixels: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Convert (..., 2) `pixels` of the image `source` to those of its resized copy `target`."""
    return (pixels + 0.5) * np.divide(target.shape, source.shape)[::-1] - 0.5


def refine_corners(
    gray: np.ndarray, small: np.ndarray, corners: np.ndarray, window_fraction: float
) -> np.ndarray:
    """Return the subpixel positions in `gray` of (n, 2) `corners` that were detected in `small`.

    A window's half side is `window_fraction` of the distance to the nearest other corner: a smaller
    window is noisy, and a larger one includes other edges.
    """
    corners = rescale_pixels(corners, small, gray).clip(0, np.subtract(gray.shape[::-1], 1))
    spacing = KDTree(corners).query(corners, [2])[0][:, 0]
    windows = (window_fraction * spacing).round().clip(*WINDOW_LIMITS).astype(int)
    return refine_in_windows(gray, corners, windows)


def refine_in_windows(gray: np.ndarray, corners: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Run `cv2.cornerSubPix` on (n, 2) `corners`, with the (n,) half sides `windows`."""
    corners = corners.astype(np.float32)
    for window in np.unique(windows).tolist():
        mask = windows == window
        corners[mask] = cv2.cornerSubPix(gray, corners[mask], (window, window), (-1, -1), _CRITERIA)
    return corners.astype(float)
