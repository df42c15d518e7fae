"""The tags of an AprilGrid in one image, and which of them are adjacent."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from cv2 import aruco

from trainables.calibration.boards.corners import rescale_pixels, resize_image
from trainables.calibration.boards.local_maps import sample_image

CORNER_OFFSETS = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
"""A tag's corners from its centre, in OpenCV's order and in tag sides."""
_MAX_PITCH = 1.9
"""Between the centres of adjacent tags, in tag sides. A tag that is two away is past 2."""
_MAX_LATERAL_OFFSET = 0.3
_MAX_UPSCALED_SIDE = 2100
_MIN_OUTLINE_CONTRAST = 0.4
"""At every sample, as a fraction of the median."""


@dataclass(frozen=True, eq=False)
class Tags:
    ids: np.ndarray
    """(n,)."""
    corners: np.ndarray
    """(n, 4, 2) pixels."""

    @property
    def corner_jacobians(self) -> np.ndarray:
        """(n, 4, 2, 2) d(pixel) / d(tag coordinates) at each corner."""
        x_edges = self.corners[:, [1, 1, 2, 2]] - self.corners[:, [0, 0, 3, 3]]
        y_edges = self.corners[:, [3, 2, 2, 3]] - self.corners[:, [0, 1, 1, 0]]
        return np.stack([x_edges, y_edges], -1)

    def list_adjacent_pairs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the (m,) indices of both tags, and the (m, 2) unit step in the tags' frame."""
        lateral, axial = np.moveaxis(np.sort(np.abs(self._offsets), -1), -1, 0)
        first, second = np.nonzero(
            (lateral < _MAX_LATERAL_OFFSET) & (axial > 1) & (axial < _MAX_PITCH)
        )
        steps = self._offsets[first, second] / axial[first, second, None]
        return first, second, steps.round().astype(int)

    def measure_pitches(self) -> np.ndarray:
        """Return the distances between the centres of adjacent tags, in tag sides."""
        first, second, _ = self.list_adjacent_pairs()
        return np.abs(self._offsets[first, second]).max(1)

    @cached_property
    def _offsets(self) -> np.ndarray:
        """(n, n, 2) from the centre of one tag to that of another, in the mean of their frames."""
        centres, jacobians = self.corners.mean(1), self.corner_jacobians.mean(1)
        inverses = np.linalg.pinv((jacobians + jacobians[:, None]) / 2)
        return (inverses @ (centres - centres[:, None])[..., None])[..., 0]


def detect_tags(gray: np.ndarray, small: np.ndarray) -> Tags:
    """Detect tags in resized copies of `gray`, starting with `small`.

    A gap square touches each corner of a tag, which can merge their contours. Dilating the light
    regions separates them, and upscaling first preserves the border of a small tag.
    """
    parameters = aruco.DetectorParameters()
    parameters.markerBorderBits = 2
    parameters.polygonalApproxAccuracyRate = 0.05
    parameters.minMarkerDistanceRate = 0.05
    parameters.perspectiveRemovePixelPerCell = 6
    parameters.perspectiveRemoveIgnoredMarginPerCell = 0.25
    dictionary = aruco.getPredefinedDictionary(aruco.DICT_APRILTAG_36h11)
    detector = aruco.ArucoDetector(dictionary, parameters)
    corners_by_id: dict[int, np.ndarray] = {}
    larger_scale = min(2, max(_MAX_UPSCALED_SIDE / max(small.shape), 1.5))
    for scale, kernel_side in ((1, 1), (1, 3), (0.5, 3), (larger_scale, 3)):
        if scale > 1 and len(corners_by_id) >= 12:
            break
        image = resize_image(gray, scale * len(small) / len(gray))
        quads, ids, _ = detector.detectMarkers(cv2.dilate(image, np.ones((kernel_side,) * 2)))
        for quad, tag_id in zip(quads, () if ids is None else ids.ravel().tolist(), strict=True):
            corners = _expand_quad(quad[0].astype(float), kernel_side / 2)
            corners_by_id.setdefault(int(tag_id), rescale_pixels(corners, image, gray))
    return Tags(
        np.array(list(corners_by_id), int), np.reshape(list(corners_by_id.values()), (-1, 4, 2))
    )


def verify_outlines(gray: np.ndarray, corners: np.ndarray, margin: float) -> np.ndarray:
    """Return whether each of the (n, 4, 2) quadrilaterals `corners` follows a tag's outline.

    A detected quadrilateral can include a gap square, whose far corner is also an X-junction.
    Each side must be dark inside, and light within `margin` tag sides outside.
    """
    if not len(corners):
        return np.zeros(0, bool)
    ends, opposite_ends, opposite_starts = (np.roll(corners, -shift, 1) for shift in (1, 2, 3))
    along = np.linspace(0.15, 0.85, 5)[:, None]
    side = corners[:, :, None] * (1 - along) + ends[:, :, None] * along
    opposite = opposite_starts[:, :, None] * (1 - along) + opposite_ends[:, :, None] * along
    inside, outside = (
        sample_image(gray, (side + depth * (opposite - side)).reshape(len(corners), -1, 2))
        for depth in (0.1, -0.8 * margin)
    )
    contrasts = outside - inside
    return contrasts.min(1) > _MIN_OUTLINE_CONTRAST * np.median(contrasts, axis=1).clip(0)


def _expand_quad(corners: np.ndarray, pixels: float) -> np.ndarray:
    """Move each of (4, 2) `corners` outwards by `pixels` along both of its edges."""
    edges = np.stack([corners - np.roll(corners, shift, 0) for shift in (1, -1)])
    return corners + pixels * (edges / np.linalg.norm(edges, axis=-1, keepdims=True)).sum(0)
