"""Rooms and streets made of boxes. The camera is at the origin, y points down, units are metres."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation


@dataclass(frozen=True, eq=False)
class Box:
    centre: np.ndarray
    half: np.ndarray
    """(3,) half of each side."""
    axes: np.ndarray = field(default_factory=lambda: np.eye(3))
    """(3, 3) one side's direction a row."""
    hollow: bool = False
    """Whether it is seen from inside."""

    def faces(self) -> list[np.ndarray]:
        """Those turned to the camera, each (3, 3): rows are its two sides and their corner."""
        sides, faces = self.axes * self.half[:, None], []
        for axis, along in enumerate(self.axes @ self.centre):
            u, v = sides[axis - 1], sides[axis - 2]
            for sign in (-1, 1):
                if (sign * along + self.half[axis] < 0) != self.hollow:
                    faces.append(np.array([2 * u, 2 * v, self.centre + sign * sides[axis] - u - v]))
        return faces


def world(rng: Generator, heading: float, spread: float) -> list[Box]:
    """Boxes from back to front, most of them within `spread` radians of `heading`."""
    shell, boxes = (_room if rng.random() < 0.55 else _street)(rng, heading, spread)
    clear = [box for box in boxes if (abs(box.axes @ box.centre) - box.half).max() > 0.7]
    return [shell, *sorted(clear, key=lambda box: -float(np.linalg.norm(box.centre)))]


def _room(rng: Generator, heading: float, spread: float) -> tuple[Box, list[Box]]:
    half = rng.uniform([2, 1.2, 2], [6, 2.5, 6])
    floor = rng.uniform(0.8, 1.9)
    centre = half * rng.uniform(-0.5, 0.5, 3)
    centre[1] = floor - half[1]
    boxes = []
    for _ in range(rng.integers(5, 14)):
        size = rng.uniform(0.15, [0.8, 1.0, 0.8])
        if rng.random() < 0.35:  # A shelf, a beam or a pillar.
            size = rng.permutation([rng.uniform(0.6, 2), *rng.uniform(0.03, 0.25, 2)])
        spot = _spot(rng, heading, spread, rng.uniform(2, 6))
        spot[1] = floor - size[1] - (rng.uniform(0, 2 * half[1]) if rng.random() < 0.4 else 0)
        spot = np.clip(spot, centre - half + size, centre + half - size)
        boxes.append(Box(spot, size, _disorder(rng)))
    return Box(centre, half, hollow=True), boxes


def _street(rng: Generator, heading: float, spread: float) -> tuple[Box, list[Box]]:
    ground = rng.uniform(1.4, 8)
    boxes = []
    for _ in range(rng.integers(5, 12)):
        size, spot = rng.uniform([3, 3, 3], [9, 18, 9]), _spot(rng, heading, spread, 1)
        spot = spot * rng.uniform(20, 55) + [0, ground - size[1], 0]
        boxes.append(Box(spot, size))
    for _ in range(rng.integers(0, 7)):  # Cars, poles and kiosks.
        size, spot = rng.uniform(0.08, [2, 1.5, 2]), _spot(rng, heading, spread, rng.uniform(6, 18))
        spot[1] = ground - size[1]
        boxes.append(Box(spot, size, _disorder(rng)))
    return Box(np.array([0, ground + 1, 0]), np.array([60, 1, 60])), boxes


def _spot(rng: Generator, heading: float, spread: float, distance: float) -> np.ndarray:
    bearing = heading + rng.uniform(-spread, spread)
    return distance * np.array([np.sin(bearing), 0, np.cos(bearing)])


def _disorder(rng: Generator) -> np.ndarray:
    """The axes of a small box: some stand askew or lean, and their edges are outliers."""
    draw = rng.random()
    if draw < 0.82:
        return np.eye(3)
    leaning = rng.normal(0, 0.5, 3) if draw > 0.95 else [0, rng.uniform(0, np.pi / 2), 0]
    return Rotation.from_rotvec(leaning).as_matrix()
