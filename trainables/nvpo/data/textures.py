"""Patterns for the faces of rendered scenes. Every edge runs along a side of the face."""

import numpy as np
from numpy.random import Generator

_TEXELS = 160


def texture(rng: Generator, brightness: float) -> np.ndarray:
    """A random (n, n) uint8 pattern about `brightness`, to be sampled without interpolation.

    No texel is 0, which the renderer keeps for "no face here".
    """
    pattern = (_plain, _planks, _windows, _bricks, _panels)[
        rng.choice(5, p=[0.22, 0.16, 0.24, 0.1, 0.28])
    ](rng)
    contrast = np.exp(rng.uniform(np.log(0.12), np.log(0.9)))
    shades = np.clip(brightness * (1 + contrast * pattern), 1, 255).astype(np.uint8)
    return np.ascontiguousarray(shades.T) if rng.random() < 0.5 else shades


def _plain(rng: Generator) -> np.ndarray:
    return np.zeros((1, 1), np.float32)


def _bars(rng: Generator, shortest: int = 8) -> np.ndarray:
    """(n,) evenly spaced runs of True."""
    period = rng.integers(shortest, 60)
    return (np.arange(_TEXELS) + rng.integers(period)) % period < period * rng.uniform(0.4, 0.95)


def _planks(rng: Generator) -> np.ndarray:
    board = np.cumsum(rng.random(_TEXELS) < rng.uniform(0.03, 0.25))
    return rng.uniform(-1, 1, _TEXELS + 1).astype(np.float32)[board][None]


def _windows(rng: Generator) -> np.ndarray:
    return np.outer(_bars(rng), _bars(rng)) * np.float32(rng.choice([-1, -1, 1]))


def _bricks(rng: Generator) -> np.ndarray:
    height, length = rng.integers(4, 14), rng.integers(8, 30)
    y, x = np.ogrid[:_TEXELS, :_TEXELS]
    joint = (y % height == 0) | ((x + y // height % 2 * (length // 2)) % length == 0)
    return joint * np.float32(rng.choice([-1, 1]))


def _panels(rng: Generator) -> np.ndarray:
    """Doors, pictures and skirting boards."""
    pattern = np.zeros((_TEXELS, _TEXELS), np.float32)
    pattern[-rng.integers(1, 10) :] = rng.uniform(-1, 1)
    for _ in range(rng.integers(1, 9)):
        (top, left), (height, width) = rng.integers(0, _TEXELS - 10, 2), rng.integers(8, 70, 2)
        panel, rim = pattern[top : top + height, left : left + width], rng.integers(1, 4)
        panel[:] = rng.uniform(-1, 1)
        panel[rim:-rim, rim:-rim] = rng.uniform(-1, 1)
    return pattern
