"""The inverse of a residual map."""

from collections.abc import Callable

from torch import Tensor

_TOLERANCE = 1e-9
_MOST_ITERATIONS = 300  # Enough for a Lipschitz constant of 0.9.


def undo(residual: Callable[[Tensor], Tensor], y: Tensor) -> Tensor:
    """The x with x + residual(x) = y, where `residual` has a Lipschitz constant below 1.

    Gradients flow through the iterations, and converge with them.
    """
    x = y - residual(y)
    for _ in range(_MOST_ITERATIONS):
        x, previous = y - residual(x), x
        if not ((x - previous).abs() > _TOLERANCE).any():
            break
    return x
