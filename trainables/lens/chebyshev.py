"""Smooth functions of the image, sampled once at Chebyshev nodes and interpolated after that."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

ORDER = 40
"""Nodes, and polynomials, along each axis."""


def nodes(like: Tensor) -> Tensor:
    """The (ORDER², 2) points of [-1, 1]² at which `expand` needs a function's values."""
    along = _angles(like).cos()
    return torch.cartesian_prod(along, along)


def expand(values: Tensor) -> Tensor:
    """The series through values at the nodes: (ORDER², c) → (ORDER, ORDER, c) coefficients."""
    degrees = torch.arange(ORDER).to(values)
    transform = torch.cos(degrees[:, None] * _angles(values)) * (2 / ORDER)
    transform[0] /= 2
    along_x = transform @ values.reshape(ORDER, -1)
    return transform @ along_x.reshape(ORDER, ORDER, -1)


def evaluate(series: Tensor, xy: Tensor) -> Tensor:
    """(ORDER, ORDER, c), (..., 2) → (..., c). Outside [-1, 1]² it keeps its value at the edge."""
    channels, points = series.shape[-1], xy.reshape(-1, 2)
    if channels < ORDER:  # Either order of summing is right: take the smaller intermediate.
        by_x = series.flatten(1).T
        parts = [
            ((by_x @ x).unflatten(0, (ORDER, channels)) * y[:, None]).sum(0).T
            for x, y in _polynomials(points, series, 2048)
        ]
    else:
        flat = series.flatten(0, 1)
        parts = [
            (x[:, None] * y).flatten(0, 1).T @ flat for x, y in _polynomials(points, flat, 512)
        ]
    return torch.cat(parts).reshape(*xy.shape[:-1], channels)


def _polynomials(points: Tensor, like: Tensor, most: int) -> Iterator[Tensor]:
    """(2, ORDER, n) in x and y, for so few of the points at a time that the cache holds them."""
    # Short of ±1, where the slope of the arc cosine is infinite.
    angles = points.T.contiguous().clamp(-1 + 1e-12, 1 - 1e-12).acos()
    degrees = torch.arange(ORDER).to(points)[:, None]
    for some in angles[:, None].split(most if points.is_cpu else 16 * most, -1):
        yield (degrees * some).cos().to(like)


def _angles(like: Tensor) -> Tensor:
    return (torch.arange(ORDER).to(like) + 0.5) * (math.pi / ORDER)
