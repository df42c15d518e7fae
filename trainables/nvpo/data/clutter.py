"""What a photo has and a drawing of boxes lacks. Images are (h, w), in grey levels to 255."""

import cv2
import numpy as np
from numpy.random import Generator


def clouds(rng: Generator, size: int, cells: int | np.integer) -> np.ndarray:
    """(size, size) smooth noise of about unit variance, with `cells` bumps across."""
    bumps = rng.standard_normal((cells + 1, cells + 1), dtype=np.float32)
    return cv2.resize(bumps, (size, size), interpolation=cv2.INTER_CUBIC)


def scatter(rng: Generator, canvas: np.ndarray) -> None:
    """Draw sticks, cables and round things over a square uint8 canvas."""
    size = len(canvas)
    for _ in range(rng.integers(0, 16)):
        centre, reach = rng.uniform(0, size, 2), size * rng.uniform(0.02, 0.2)
        shade, thickness = int(rng.integers(256)), 1 + int(size * rng.uniform(0.002, 0.012))
        kind = rng.integers(3)
        if kind == 0:
            axes = reach * rng.uniform(0.3, 1.3, 2)
            outline = (tuple(centre), tuple(axes), rng.uniform(0, 180))
            cv2.ellipse(canvas, outline, shade, thickness if rng.random() < 0.3 else cv2.FILLED)
        else:
            t = np.linspace(-1, 1, 24 if kind == 1 else 2)[:, None]
            along, sag = rng.normal(0, reach, (2, 2))
            curve = centre + t * along + t**2 * sag / 2
            cv2.polylines(canvas, [curve.astype(np.int32)], False, shade, thickness)


def weather(rng: Generator, image: np.ndarray) -> np.ndarray:
    """A square float32 image with grain, foliage, a cast shadow and uneven light."""
    size = len(image)
    grain = clouds(rng, size, rng.integers(20, 120)) * np.abs(clouds(rng, size, 3))
    image = image * (1 + rng.uniform(0, 0.06) * grain)
    if rng.random() < 0.4:
        leaves = clouds(rng, size, rng.integers(30, 100))
        cover = np.clip(4 * (clouds(rng, size, 4) + 0.3 * leaves - rng.uniform(0.7, 1.5)), 0, 1)
        image += cover * (rng.uniform(30, 140) * (1 + 0.35 * leaves) - image)
    if rng.random() < 0.3:
        shadow = np.zeros_like(image)
        corners = rng.uniform(-0.2 * size, 1.2 * size, (3, 2)).astype(np.int32)
        cv2.fillConvexPoly(shadow, corners, rng.uniform(0.1, 0.5))
        image *= 1 - cv2.GaussianBlur(shadow, (0, 0), rng.uniform(0.8, 3))
    return image * np.exp(rng.uniform(0, 0.3) * clouds(rng, size, 2))


def expose(rng: Generator, image: np.ndarray) -> np.ndarray:
    """A float32 image through a soft lens, a noisy sensor and often JPEG, as uint8."""
    image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 1.1))
    image = 255 * (image.clip(0) * rng.uniform(0.6, 1.3) / 255) ** rng.uniform(0.7, 1.3)
    image = image + rng.uniform(0.3, 3) * rng.standard_normal(image.shape, dtype=np.float32)
    photo = image.clip(0, 255).round().astype(np.uint8)
    if rng.random() < 0.4:
        return photo
    _, jpeg = cv2.imencode(".jpg", photo, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 96))])
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE))
