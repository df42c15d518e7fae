"""Rendered scenes, whose vanishing directions are exact."""

from dataclasses import dataclass
from typing import get_args

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from trainables.geometry import centred_pinhole
from trainables.nvpo.data import clutter
from trainables.nvpo.data.photos import Split
from trainables.nvpo.data.textures import texture
from trainables.nvpo.data.worlds import world
from trainables.nvpo.scene import Scene, unit

_SUPERSAMPLING = 3
_NEAR = 0.05
"""Metres in front of the camera at which faces are cut off."""
_EMPTY = 0.03
"""The share of training scenes without structure, from which the proposals learn to say so."""


@dataclass(frozen=True)
class RenderedScenes:
    """Rooms and streets. Each split has its own random stream, so no two share a scene."""

    split: Split
    count: int
    size: int
    """Pixels along each side."""
    oblique: float = 0.25
    """The share of scenes that are not Manhattan."""

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Scene:
        rng = np.random.default_rng([get_args(Split).index(self.split), range(self.count)[index]])
        manhattan = rng.random() >= self.oblique
        empty = rng.random() < _EMPTY and self.split == "training"
        return render(rng, self.size, manhattan=manhattan, empty=empty)


def render(rng: Generator, size: int, *, manhattan: bool = True, empty: bool = False) -> Scene:
    """A random square scene with three labelled directions, or none if it is `empty`."""
    half_view = np.radians(rng.uniform(35, 105)) / 2
    focal, fine = size / 2 / np.tan(half_view), size * _SUPERSAMPLING
    heading, pitch, roll = rng.uniform(0, 2 * np.pi), rng.normal(0, 0.22), rng.normal(0, 0.1)
    shear = np.eye(3) if manhattan else _shear(rng)
    to_camera = Rotation.from_euler("YXZ", [heading, pitch, roll]).as_matrix().T @ shear
    x, _, z = np.linalg.solve(to_camera, [0, 0, 1])

    sky = rng.uniform(120, 240) + 12 * clutter.clouds(rng, size, rng.integers(2, 12))
    canvas = cv2.resize(sky.clip(0, 255).astype(np.uint8), (fine, fine))
    projection = centred_pinhole(focal * _SUPERSAMPLING, fine, fine) @ to_camera
    for box in [] if empty else world(rng, np.arctan2(x, z), 1.1 * half_view):
        albedo = rng.uniform(60, 230)
        for face in box.faces():
            _paint(rng, canvas, projection @ face.T, albedo * rng.uniform(0.45, 1.1))
    clutter.scatter(rng, canvas)

    image = cv2.resize(canvas, (size, size), interpolation=cv2.INTER_AREA).astype(np.float32)
    photo = clutter.expose(rng, clutter.weather(rng, image))
    return Scene(photo, centred_pinhole(focal, size, size), unit(to_camera.T)[: 0 if empty else 3])


def _shear(rng: Generator) -> np.ndarray:
    """(3, 3) walls that meet at 45° to 80°, and half of the time lean as well."""
    corner = np.radians(90 + rng.choice([-1, 1]) * rng.uniform(10, 45))
    lean = rng.uniform(-0.4, 0.4, 2) * rng.integers(2)
    return np.array([[1, lean[0], np.cos(corner)], [0, 1, 0], [0, lean[1], np.sin(corner)]])


def _paint(rng: Generator, canvas: np.ndarray, homography: np.ndarray, brightness: float) -> None:
    """Paint the face that `homography` takes from the unit square to homogeneous pixels."""
    outline = _in_front(np.array([[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]]) @ homography.T)
    if not len(outline):
        return
    pixels = (outline[:, :2] / outline[:, 2:]).clip(0, len(canvas))
    (left, top), (right, bottom) = pixels.min(0).astype(int), np.ceil(pixels.max(0)).astype(int)
    window = canvas[top : bottom + 1, left : right + 1]
    if left == right or top == bottom:
        return

    pattern = texture(rng, brightness)
    rows, columns = pattern.shape
    to_texels = np.array([[columns, 0, -0.5], [0, rows, -0.5], [0, 0, 1]])
    warp = to_texels @ np.linalg.inv(homography) @ np.array([[1, 0, left], [0, 1, top], [0, 0, 1]])
    height, width = window.shape
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    face = cv2.warpPerspective(pattern, warp, (width, height), flags=flags)
    a, b, c = warp[2].astype(np.float32)  # The inverse depth, as a function of the pixel.
    if min(a * width, 0) + min(b * height, 0) + c < 0:  # A homography also shows what is behind.
        y, x = np.ogrid[:height, :width]
        face *= (a * x).astype(np.float32) > (-b * y - c).astype(np.float32)
    cv2.copyTo(face, face, window)


def _in_front(polygon: np.ndarray) -> np.ndarray:
    """The corners, in no order, of the part of a polygon that is in front of the camera."""
    depth = polygon[:, 2] - _NEAR
    if depth.min() > 0:
        return polygon
    following = np.roll(polygon, 1, axis=0)
    crossing = depth * (following[:, 2] - _NEAR) < 0
    start, side = polygon[crossing], (following - polygon)[crossing]
    return np.concatenate([polygon[depth > 0], start - side * depth[crossing, None] / side[:, 2:]])
