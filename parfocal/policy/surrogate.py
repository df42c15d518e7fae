"""A Gaussian process that predicts how trials will rank, from their settings."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from threadpoolctl import ThreadpoolController

from parfocal.dimensions import Dimension

_LENGTH, _NOISE = 0.3, 0.1
"""The centres of log-normal priors. The length is for one setting, and grows as their root."""
_ABSENT = 0.5
_one_thread = ThreadpoolController().wrap(limits=1, user_api="blas")
"""More would gain nothing at this size, and spin between draws on the cores that trials need."""


class Prediction(NamedTuple):
    """Each is (points,)."""

    mean: np.ndarray
    deviation: np.ndarray
    neighbours: np.ndarray
    """A soft count of the trials within a third of a length."""


class Surrogate:
    """Matérn 5/2, with a length for each setting. `y` is (trials,), and lower is better."""

    @_one_thread
    def __init__(
        self, dimensions: dict[str, Dimension], x: np.ndarray, y: np.ndarray, iterations: int = 5
    ) -> None:
        self._unordered = [i for i, d in enumerate(dimensions.values()) if not d.is_ordered]
        self._x, (n, d) = x, x.shape
        gaps = self._gaps(x)
        logs = centre = np.log([_LENGTH * math.sqrt(d)] * d + [_NOISE])
        for iteration in range(iterations + 1):
            self._weights, noise = np.exp(-2 * logs[:d]), math.exp(logs[d])
            kernel, slope = self._kernel(gaps)
            factor, _ = lapack.dpotrf(kernel + noise * np.eye(n), lower=True)
            self._whiten, _ = lapack.dtrtri(factor, lower=True)
            inverse = self._whiten.T @ self._whiten
            self._mean = inverse.sum(0) @ y / inverse.sum()
            self._alpha = inverse @ (y - self._mean)
            self._variance = max(self._alpha @ (y - self._mean) / n, 1e-12)
            if iteration < iterations:  # Up the log posterior, with mean and variance profiled out.
                misfit = np.outer(self._alpha, self._alpha) / self._variance - inverse
                by_length = gaps @ (misfit * slope).ravel() * self._weights
                gradient = np.append(by_length, noise * misfit.trace()) / 2 - (logs - centre)
                logs = logs + np.clip(gradient / (1 + n / 16), -0.5, 0.5)

    @_one_thread
    def predict(self, x: np.ndarray) -> Prediction:
        """`x` is (points, settings)."""
        kernel, _ = self._kernel(self._gaps(x))
        unexplained = 1 - np.square(kernel @ self._whiten.T).sum(1)
        deviation = np.sqrt(self._variance * unexplained.clip(0))
        return Prediction(self._mean + kernel @ self._alpha, deviation, np.power(kernel, 8).sum(1))

    def _gaps(self, x: np.ndarray) -> np.ndarray:
        """Squared distances to the trials along each setting: (settings, points × trials)."""
        a, b = np.nan_to_num(x.T, nan=_ABSENT), np.nan_to_num(self._x.T, nan=_ABSENT)
        gaps = np.square(a[:, :, None] - b[:, None]).reshape(len(a), -1)
        gaps[self._unordered] = (gaps[self._unordered] > 0) / 2
        return gaps

    def _kernel(self, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its values, and their fall with half the squared distance."""
        r = np.sqrt(5 * self._weights @ gaps).reshape(-1, len(self._x))
        decay = np.exp(-r)
        return (1 + r + r * r / 3) * decay, 5 / 3 * (1 + r) * decay
