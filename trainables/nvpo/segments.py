"""Line segments: found by LSD, then fitted again to the edge under each."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from trainables.nvpo.scene import Scene, unit

_FEWEST_PIXELS, _MOST_PIXELS = 384 * 384, 640 * 480
_MOST_SEGMENTS = 1024
_BORDER = 0.015
"""A segment that stays within this share of the image's edge is taken for a frame around it."""
_STATIONS = np.linspace(-0.46, 0.46, 24, dtype=np.float32)
"""Where a segment is measured, as shares of its length from its middle."""
_ACROSS = np.arange(-2.5, 3, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Segments:
    """Longest first. Pixels are those of the image at its working size."""

    camera: np.ndarray
    """(3, 3)."""
    middles: np.ndarray
    """(n, 2) pixels."""
    across: np.ndarray
    """(n, 2) unit normals in the image."""
    lengths: np.ndarray
    """(n,) pixels."""
    contrast: np.ndarray
    """(n,) grey levels per pixel across the edge."""
    roughness: np.ndarray
    """(n,) pixels, RMS, by which the edge leaves the line."""

    @cached_property
    def wobble(self) -> np.ndarray:
        """(n,) radians by which a segment may miss its vanishing point."""
        return np.hypot(8 * (self.roughness + 0.02) / self.lengths**1.5, 1e-3)

    @cached_property
    def planes(self) -> np.ndarray:
        """(n, 3) normals of the planes through the camera and each segment, not of unit length."""
        return np.column_stack([self.across, -(self.across * self.middles).sum(-1)]) @ self.camera


@lru_cache(maxsize=1)  # The network and the polish ask for the same scene.
def find_segments(scene: Scene) -> Segments:
    pixels = int(np.clip(scene.image.size, _FEWEST_PIXELS, _MOST_PIXELS))
    shortest = max(6, 4 * (pixels / scene.image.size) ** 0.5)  # An enlarged pixel is no line.
    scene = scene.scaled(pixels)
    # LSD's threshold is in grey levels, so it is lowered for a dull photo.
    contrast = np.clip(cv2.meanStdDev(scene.image)[1].item() / 50, 0.4, 1)
    found = cv2.createLineSegmentDetector(scale=0.7, quant=1.3 * contrast).detect(scene.image)[0]
    ends = np.empty((0, 2, 2), np.float32) if found is None else found.reshape(-1, 2, 2)

    size = np.array(scene.image.shape[::-1])
    framing = (ends.max(1) < _BORDER * size) | (ends.min(1) > (1 - _BORDER) * size - 1)
    lengths = np.linalg.norm(ends[:, 1] - ends[:, 0], axis=-1) * ~framing.any(-1)
    kept = np.argsort(-lengths, kind="stable")[: min((lengths > shortest).sum(), _MOST_SEGMENTS)]
    ends, lengths = ends[kept], lengths[kept]
    middles, along = ends.mean(1), unit(ends[:, 1] - ends[:, 0])
    across = np.column_stack([-along[:, 1], along[:, 0]])
    if not len(ends):
        return Segments(scene.camera, middles, across, lengths, lengths, lengths)

    stations = lengths[:, None] * _STATIONS
    points = middles[:, None] + stations[..., None] * along[:, None]
    offsets, strength = _trace(scene.image, points, across)
    shift, slope, roughness = _fit(stations, offsets, strength)
    middles, across = middles + shift[:, None] * across, unit(across - slope[:, None] * along)
    return Segments(scene.camera, middles, across, lengths, strength.mean(-1), roughness)


def _trace(
    image: np.ndarray, points: np.ndarray, across: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How far across from (n, stations, 2) points the edge lies, and how steep it is there."""
    x, y = (
        (points[..., axis] + _ACROSS[:, None, None] * across[:, axis, None]).reshape(
            -1, len(_STATIONS)
        )
        for axis in (0, 1)
    )
    smooth = cv2.GaussianBlur(image.astype(np.float32), (5, 5), 0.7)
    profiles = cv2.remap(smooth, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    slopes = np.diff(profiles.reshape(len(_ACROSS), *points.shape[:2]), axis=0)
    slopes = (slopes * np.sign(slopes[len(slopes) // 2].sum(-1, keepdims=True))).clip(1e-3)
    mass = slopes**2
    return np.tensordot(_ACROSS[1:] - 0.5, mass, 1) / mass.sum(0), slopes.max(0)


def _fit(x: np.ndarray, y: np.ndarray, strength: np.ndarray) -> tuple[np.ndarray, ...]:
    """Intercept, slope and RMS residual of a robust line through each row of points."""
    trust = np.minimum(strength / strength.mean(-1, keepdims=True), 1) ** 2
    weights = trust
    for _ in range(3):
        weights = weights / weights.sum(-1, keepdims=True)
        mean_x, mean_y = ((weights * values).sum(-1, keepdims=True) for values in (x, y))
        lever = weights * (x - mean_x)
        slope = (lever * y).sum(-1, keepdims=True) / (lever * x).sum(-1, keepdims=True).clip(1e-6)
        squares = (y - mean_y - slope * (x - mean_x)) ** 2
        variance = (weights * squares).sum(-1, keepdims=True)
        weights = trust / (1 + squares / (2 * variance + 1e-4)) ** 2
    return (mean_y - slope * mean_x)[:, 0], slope[:, 0], np.sqrt(variance[:, 0])
