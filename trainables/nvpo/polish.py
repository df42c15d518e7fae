"""Directions fitted to line segments, and how well the segments support them."""

import numpy as np

from trainables.nvpo.segments import Segments

SLACK = np.radians([0.8, 0.5, 0.3, 0.2, 0.1, 0.05, 0, 0])
"""Added to each segment's wobble in turn, so that a fit first draws lines in and then chooses."""
DAMPING = 1 / np.radians(3) ** 2
"""Holds a direction where it is along any axis that the lines do not fix."""

_BUILT = np.radians(0.5)
"""How far from parallel the lines of a real scene may be."""
_FAMILY = 0.1
"""The share of all segments that a vanishing point is expected to have."""


def misses(segments: Segments, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sine of the angle in the image between each segment and the way to each point.

    (..., 3) → (..., n), and with it the pixels by which plane · direction was divided to get it.
    """
    x, y, z = np.moveaxis(directions @ segments.camera.T, -1, 0)[..., None]
    dx, dy = x - z * segments.middles[:, 0], y - z * segments.middles[:, 1]
    # A line ends at its vanishing point, so one that runs over it counts as if it ended there.
    reach = np.sqrt(np.maximum(dx * dx + dy * dy, (z * segments.lengths / 2) ** 2))
    return directions @ segments.planes.T / reach, reach


def weigh(segments: Segments, directions: np.ndarray, slack: float) -> tuple[np.ndarray, ...]:
    """Geman-McClure weights for plane · direction, and the sines: (..., 3) → two of (..., n)."""
    sines, reach = misses(segments, directions)
    variance = segments.wobble**2 + slack**2
    return 1 / (variance * (reach * (1 + sines**2 / (4 * variance))) ** 2), sines


def polish(segments: Segments, directions: np.ndarray) -> np.ndarray:
    """Each direction moved, on its own, to where its lines meet: (k, 3) → (k, 3)."""
    for slack in SLACK:
        weights, _ = weigh(segments, directions, slack)
        scatter = (segments.planes.T * weights[:, None]) @ segments.planes
        held = DAMPING * directions[:, :, None] * directions[:, None]
        directions = np.linalg.eigh(scatter - held)[1][..., 0]
    return directions


def agreement(segments: Segments, directions: np.ndarray) -> np.ndarray:
    """From 0 to 1, how well each segment points at each direction: (..., 3) → (..., n)."""
    misfit = (misses(segments, directions)[0] / _spread(segments)) ** 2
    return np.exp(-np.minimum(misfit / 2, 30))


def explained(segments: Segments, directions: np.ndarray) -> np.ndarray:
    """Pixels of line that a set of directions explains, each once: (..., k, 3) → (...)."""
    return agreement(segments, directions).max(-2) @ segments.lengths


def evidence(segments: Segments, directions: np.ndarray) -> np.ndarray:
    """Log likelihood of a family of lines over segments that point anywhere: (k, 3) → (k,).

    A segment counts only for the first direction that explains it.
    """
    agreeing, spread = agreement(segments, directions), _spread(segments)
    unclaimed = np.cumprod(np.vstack([np.ones_like(spread), agreeing[:-1] < 0.05]), axis=0)
    ratio = 1 - _FAMILY + _FAMILY * agreeing * np.sqrt(np.pi / 2) / spread
    return (unclaimed * np.log(ratio)).sum(-1)


def _spread(segments: Segments) -> np.ndarray:
    return np.hypot(1.5 * segments.wobble, _BUILT)
