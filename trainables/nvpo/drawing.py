"""Vanishing points drawn over their photo."""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image

from trainables.geometry import local_frame
from trainables.nvpo.polish import agreement
from trainables.nvpo.scene import Scene, back_project, to_grey, unit
from trainables.nvpo.segments import find_segments

COLOURS = {
    "orange": (255, 130, 0),
    "blue": (40, 170, 255),
    "green": (0, 215, 120),
    "yellow": (250, 230, 40),
    "pink": (255, 110, 200),
    "purple": (160, 110, 255),
}
_GUIDES = 7
_FRACTION_BITS = 4


def draw(image: np.ndarray, camera: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """A copy of an (h, w, 3) RGB `image` with (k, 3) directions drawn on it.

    Each gets a colour: thin guides towards its point, the segments that agree, and a ring.
    """
    canvas = cv2.convertScaleAbs(image, alpha=0.8)
    if not len(directions):
        return canvas
    pen = max(round(max(image.shape) / 700), 1)
    scene = Scene(to_grey(image), camera)
    segments = find_segments(scene)
    half = segments.across[:, ::-1] * [1, -1] * segments.lengths[:, None] / 2
    ends = back_project(segments.camera, segments.middles[:, None] + np.stack([half, -half], 1))
    ends = (ends @ scene.camera.T)[..., :2]
    agreeing = agreement(segments, directions)
    owners = np.where(agreeing.max(0) > 0.3, agreeing.argmax(0), -1)
    for index, (direction, colour) in enumerate(zip(directions, cycle(COLOURS.values()))):
        guides = _stroked(canvas.copy(), np.array(list(_guides(scene, direction))), colour, pen)
        canvas = cv2.addWeighted(canvas, 0.45, guides, 0.55, 0)
        _stroked(canvas, ends[owners == index], colour, 2 * pen)
        *point, depth = scene.camera @ direction
        if np.abs(point).max() < abs(depth) * max(image.shape):
            centre = np.rint(np.divide(point, depth)).astype(int).tolist()
            cv2.circle(canvas, centre, 8 * pen, (255, 255, 255), 4 * pen, cv2.LINE_AA)
            cv2.circle(canvas, centre, 8 * pen, colour, 2 * pen, cv2.LINE_AA)
    return canvas


def save_drawing(image: np.ndarray, camera: np.ndarray, directions: np.ndarray, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(draw(image, camera, directions)).save(path)


def _guides(scene: Scene, direction: np.ndarray) -> Iterator[np.ndarray]:
    """(2, 2) ends of lines through the point that part the image into about equal areas."""
    height, width = scene.image.shape
    pixels = np.mgrid[0:width:40j, 0:height:40j].reshape(2, -1).T
    frame = local_frame(torch.tensor(direction)).numpy()
    along, across, _ = frame @ back_project(scene.camera, pixels).T
    order = np.argsort(np.arctan(across / np.where(along, along, 1e-9)))
    *point, depth = scene.camera @ direction
    for pixel in pixels[order[len(order) // _GUIDES // 2 :: len(order) // _GUIDES]]:
        yield pixel + np.outer([-1, 1], unit(point - depth * pixel)) * (width + height)


def _stroked(canvas: np.ndarray, ends: np.ndarray, colour: tuple[int, ...], pen: int) -> np.ndarray:
    lines = list(np.rint(ends * 2**_FRACTION_BITS).astype(np.int32))
    return cv2.polylines(canvas, lines, False, colour, pen, cv2.LINE_AA, _FRACTION_BITS)
