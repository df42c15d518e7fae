"""Local polynomial maps from board coordinates to pixels, which need no lens model."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

_RIDGE_BY_DEGREE = np.array([1e-9, 1e-9, 1e-3, 1e-2, 1e-1])
"""Keeps at zero the coefficients that the neighbours do not determine."""
_NEIGHBOUR_COUNT = 36
_WEIGHT_SIGMA = 1.5
"""Of the Gaussian that weights the neighbours, in board units."""


@dataclass(frozen=True)
class LocalMaps:
    """One polynomial per origin, from an offset in board units to pixels."""

    coefficients: np.ndarray
    """(n, terms, 2), for the monomials 1, x, y, x², xy, y² ..."""
    degree: int

    @classmethod
    def fit(
        cls,
        board_points: np.ndarray,
        pixels: np.ndarray,
        origins: np.ndarray,
        degree: int = 2,
        ridge_scale: float = 1,
    ) -> Self:
        """Fit a map about each of (n, 2) `origins` to the nearest `board_points` and `pixels`."""
        squared_distances = np.square(board_points - origins[:, None]).sum(-1)
        nearest = squared_distances.argsort(1, stable=True)[:, :_NEIGHBOUR_COUNT]
        design = _evaluate_monomials(board_points[nearest] - origins[:, None], degree)
        squared_distances = np.take_along_axis(squared_distances, nearest, 1)
        weighted = design.mT * np.exp(-squared_distances / (2 * _WEIGHT_SIGMA**2))[:, None]
        ridge = ridge_scale * np.diag(_RIDGE_BY_DEGREE[_list_exponents(degree).sum(1)])
        return cls(np.linalg.solve(weighted @ design + ridge, weighted @ pixels[nearest]), degree)

    @property
    def origin_pixels(self) -> np.ndarray:
        """(n, 2) the image of each origin."""
        return self.coefficients[:, 0]

    @property
    def jacobians(self) -> np.ndarray:
        """(n, 2, 2) d(pixel) / d(board point) at each origin."""
        return self.coefficients[:, 1:3].mT

    def project_offsets(self, offsets: np.ndarray) -> np.ndarray:
        """Return the (n, p, 2) pixels of `offsets`, (p, 2) or (n, p, 2), from each origin."""
        return _evaluate_monomials(offsets, self.degree) @ self.coefficients


def sample_image(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Return the (n, p) bilinear samples of a grayscale `image` at (n, p, 2) `pixels`."""
    samples = cv2.remap(
        image, pixels.astype(np.float32), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    return samples.astype(float)


def compute_border_distances(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Return the distance from (..., 2) `pixels` to the border of `image`, negative outside it."""
    return np.minimum(pixels, np.subtract(image.shape[1::-1], 1) - pixels).min(-1)


def build_lattice(columns: int, rows: int) -> np.ndarray:
    """Return the (columns * rows, 2) integer x and y of a grid, in row-major order."""
    return np.indices((rows, columns))[::-1].reshape(2, -1).T


def _list_exponents(degree: int) -> np.ndarray:
    return np.array([(total - y, y) for total in range(degree + 1) for y in range(total + 1)])


def _evaluate_monomials(offsets: np.ndarray, degree: int) -> np.ndarray:
    x, y = offsets[..., 0].astype(float), offsets[..., 1].astype(float)
    return np.stack([x**i * y**j for i, j in _list_exponents(degree).tolist()], -1)
