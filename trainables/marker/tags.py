"""The ArUco tags that say which tile is which.

A tag stands in for 2×2 tiles, and its number gives its place on a lattice that all boards share.
So a photo can be read with no description of the board. The first tag's top-left tile is (0, 0).
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

SPACING = 6
"""Tiles from one tag to the next."""
PER_SIDE = 15
MODULES_PER_TILE = 5
"""A tag is 6 modules wide. One of white surrounds it, then one of pattern for the next tiles."""

_DICTIONARY = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_250)
_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * 3 / MODULES_PER_TILE
_COARSEST = 500


class Tag(NamedTuple):
    centre: np.ndarray
    """(2,) in tiles, on the board."""
    xy: np.ndarray
    """(2,) the same point in pixels."""
    axes: np.ndarray
    """(2, 2) pixels per tile there."""


def draw_tag(across: int, down: int, module: int) -> np.ndarray:
    """The tag at a place on the lattice, with its white surround: (8·module, 8·module) uint8."""
    tag = _DICTIONARY.generateImageMarker(down * PER_SIDE + across, 6 * module)
    return np.pad(tag, module, constant_values=255)


def find_tags(grey: np.ndarray) -> Iterator[list[Tag]]:
    """The tags in an (h, w) uint8 photo, read at ever finer scales up to its own.

    Coarse scales are quick, and read the large, soft tags that fine ones miss.
    """
    parameters = cv2.aruco.DetectorParameters()
    parameters.errorCorrectionRate = 0  # A misread tag would misname every tile around it.
    parameters.minMarkerPerimeterRate = 0.015
    parameters.perspectiveRemovePixelPerCell = 8
    parameters.perspectiveRemoveIgnoredMarginPerCell = 0.3
    detector = cv2.aruco.ArucoDetector(_DICTIONARY, parameters)
    halvings = max(0, int(np.log2(max(grey.shape) / _COARSEST)))
    for shrink in 2 ** np.arange(halvings, -1, -1):
        height, width = np.array(grey.shape) // shrink
        if min(height, width) == 0:
            continue
        whole = grey[: height * shrink, : width * shrink]
        small = cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)
        outlines, numbers, _ = detector.detectMarkers(_even_out(small))
        yield [
            _tag(int(number), (outline.reshape(4, 2) + 0.5) * shrink - 0.5)
            for outline, number in zip(outlines, np.ravel(numbers), strict=False)
        ]


def _even_out(grey: np.ndarray) -> np.ndarray:
    """Undo the tone curve, under which blurred white eats into black, and then uneven exposure."""
    light = cv2.pow(grey.astype(np.float32), 3)
    return cv2.divide(light, cv2.blur(light, (41, 41)) + 100, scale=90, dtype=cv2.CV_8U)


def _tag(number: int, corners: np.ndarray) -> Tag:
    down, across = divmod(number, PER_SIDE)
    axes = (np.linalg.pinv(_CORNERS) @ corners).T
    return Tag(SPACING * np.array([across, down]) + 0.5, corners.mean(0), axes)
