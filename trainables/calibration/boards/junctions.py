"""X-junctions, where two dark and two light squares meet: verification and region growing."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from trainables.calibration.boards.corners import WINDOW_LIMITS, refine_in_windows
from trainables.calibration.boards.local_maps import (
    LocalMaps,
    compute_border_distances,
    sample_image,
)

_STEPS = np.array([-1, -0.7, -0.4, 0.4, 0.7, 1])
_OFFSETS = np.stack(np.meshgrid(_STEPS, _STEPS), -1).reshape(-1, 2)
_TEMPLATE = np.sign(_OFFSETS.prod(1)) / len(_STEPS)
"""Has zero mean and unit norm."""
_MIN_CORRELATION = 0.8
"""The corner of a single square, as on a board's outline, has a correlation of 0.58."""
_MIN_EDGE_CONTRAST = 0.4
"""Of the weakest of the four edges, as a fraction of the strongest."""
_MAX_SHIFT = 0.8
"""From a predicted corner to the refined one, as a fraction of the junction's radius."""
_MAX_STEP = 1.1
"""From a known corner to a predicted one, in board units."""


def _correlate_junctions(
    gray: np.ndarray, pixels: np.ndarray, jacobians: np.ndarray, radius: float
) -> np.ndarray:
    """Return the (n,) normalized correlation of `gray` with an X-junction at each of `pixels`.

    `jacobians` is d(pixel) / d(board point), (n, 2, 2), and `radius` is in board units. The sign is
    positive where the quadrant towards +x and +y is light.
    """
    samples = sample_image(gray, pixels[:, None] + radius * _OFFSETS @ jacobians.mT)
    samples -= samples.mean(1, keepdims=True)
    correlations = samples @ _TEMPLATE / (np.linalg.norm(samples, axis=1) + 1e-6)
    # A thin white margin on a gray background correlates well, but one edge has no contrast.
    quadrants = samples.reshape(-1, 2, 3, 2, 3).mean((2, 4)).reshape(-1, 4)
    contrasts = quadrants[:, [0, 0, 3, 3]] - quadrants[:, [1, 2, 1, 2]]
    contrasts *= np.sign(correlations)[:, None]
    return np.where(contrasts.min(1) > _MIN_EDGE_CONTRAST * contrasts.max(1), correlations, 0)


@dataclass(frozen=True)
class JunctionGrid:
    """The X-junctions that a board may have."""

    points: np.ndarray
    """(n, 2) board coordinates."""
    polarities: np.ndarray
    """(n,) the expected sign of `_correlate_junctions`."""
    radius: float
    """Half the side of the square about a junction that contains no other edge, in board units."""

    def refine_corners(
        self, gray: np.ndarray, indices: np.ndarray, predicted: np.ndarray, jacobians: np.ndarray
    ) -> np.ndarray:
        """Return the (m, 2) pixels of `points[indices]` near `predicted`, or NaN where absent."""
        radii = self.radius * np.linalg.svd(jacobians, compute_uv=False)[:, 1]
        border_distances = compute_border_distances(gray, predicted)
        windows = np.minimum(radii.round().clip(*WINDOW_LIMITS), border_distances - 2).astype(int)
        visible = (windows >= WINDOW_LIMITS[0]) & (border_distances > radii / 2) & (radii > 1)
        pixels = np.full_like(predicted, np.nan)
        if not visible.any():
            return pixels
        start, jacobians = predicted[visible], jacobians[visible]
        refined = refine_in_windows(gray, start, windows[visible])
        shifts = np.linalg.norm(
            np.linalg.solve(jacobians, (refined - start)[..., None]), axis=(1, 2)
        )
        correlations = _correlate_junctions(gray, refined, jacobians, self.radius)
        valid = correlations * self.polarities[indices[visible]] > _MIN_CORRELATION
        valid &= shifts < _MAX_SHIFT * self.radius
        # `cornerSubPix` returns its input when it diverges.
        valid &= (refined != start.astype(np.float32)).any(1)
        pixels[np.flatnonzero(visible)[valid]] = refined[valid]
        return pixels

    def grow_region(self, gray: np.ndarray, seed_pixels: np.ndarray) -> np.ndarray:
        """Return (n, 2) `seed_pixels`, with the NaN rows filled in where a junction is visible.

        Each round predicts the neighbours of the known corners, and keeps those that it verifies.
        """
        pixels = seed_pixels.copy()
        added = np.isfinite(pixels[:, 0])
        while added.any():
            known = np.isfinite(pixels[:, 0])
            distances = KDTree(self.points[added]).query(
                self.points, distance_upper_bound=_MAX_STEP
            )
            indices = np.flatnonzero(~known & np.isfinite(distances[0]))
            if not len(indices):
                break
            maps = LocalMaps.fit(self.points[known], pixels[known], self.points[indices])
            pixels[indices] = self.refine_corners(gray, indices, maps.origin_pixels, maps.jacobians)
            added = np.isfinite(pixels[:, 0]) & ~known
        return pixels
