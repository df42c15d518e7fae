"""A grey image with its pinhole camera and, where known, its vanishing directions."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from trainables.geometry import pinhole


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors scaled to length one along the last axis. Zero stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def back_project(camera: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """(..., 2) pixels → (..., 3) points on the plane z = 1."""
    inverse = np.linalg.inv(camera)
    return pixels @ inverse[:, :2].T + inverse[:, 2]


def to_grey(image: np.ndarray) -> np.ndarray:
    """(h, w), (h, w, 1), RGB or RGBA → (h, w)."""
    image = np.ascontiguousarray(image)
    if image.ndim == 2 or image.shape[2] == 1:
        return image.reshape(image.shape[:2])
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


@dataclass(frozen=True, eq=False)
class Scene:
    """Axes follow OpenCV: x right, y down, z forward, and the first pixel's centre is (0, 0)."""

    image: np.ndarray
    """(h, w) uint8."""
    camera: np.ndarray
    """(3, 3), in pixels."""
    directions: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    """(k, 3) unit vectors; v and −v are the same point."""

    def resized(self, width: int, height: int) -> "Scene":
        sx, sy = width / self.image.shape[1], height / self.image.shape[0]
        method = cv2.INTER_AREA if sx * sy < 1 else cv2.INTER_CUBIC
        image = cv2.resize(self.image, (width, height), interpolation=method)
        scaling = pinhole(sx, sy, (sx - 1) / 2, (sy - 1) / 2)
        return Scene(image, scaling @ self.camera, self.directions)

    def scaled(self, pixels: int) -> "Scene":
        """Resized to about this many pixels in all."""
        height, width = self.image.shape
        scale = (pixels / self.image.size) ** 0.5
        return self.resized(max(round(width * scale), 1), max(round(height * scale), 1))
