"""A pane of uneven glass before the lens, which no parametric model holds."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_WAVES = 24


@dataclass(frozen=True)
class Pane:
    """Uneven glass: it shifts each ray by the slope of its thickness, a sum of random waves."""

    wave_vectors: np.ndarray
    phases: np.ndarray
    amplitudes: np.ndarray

    @classmethod
    def draw(cls, rms: float, rng: np.random.Generator) -> Self:
        """A pane that shifts rays by `rms` half heights, in waves of 0.25 to 1.5 image widths."""
        angles = rng.uniform(0, 2 * np.pi, _WAVES)
        directions = np.stack([np.cos(angles), np.sin(angles)], -1)
        lengths = 2 * np.exp(rng.uniform(np.log(0.25), np.log(1.5), (_WAVES, 1)))
        amplitudes = directions * lengths
        amplitudes *= rms / np.sqrt(np.square(amplitudes).sum() / 2)
        return cls(directions * 2 * np.pi / lengths, rng.uniform(0, 2 * np.pi, _WAVES), amplitudes)

    def shift(self, xy: np.ndarray) -> np.ndarray:
        """(..., 2) → (..., 2), both in half heights of the image."""
        return np.sin(xy @ self.wave_vectors.T + self.phases) @ self.amplitudes
