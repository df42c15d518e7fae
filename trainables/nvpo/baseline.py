"""The classical detector: LSD, RANSAC for three orthogonal directions, and a joint refinement.

It is given the detector's own refitted segments, support and refinement, which are better than
plain LSD's, so the two differ only in how they search.
"""

import numpy as np

from trainables.nvpo.manhattan import best_frame
from trainables.nvpo.scene import Scene, unit
from trainables.nvpo.segments import find_segments

_HYPOTHESES = 2000


def lines_and_ransac(scene: Scene) -> np.ndarray:
    """(3, 3) directions. In each hypothesis two lines fix one, and a third line fixes the rest."""
    segments = find_segments(scene)
    if len(segments.lengths) < 3:
        return np.eye(3)
    chance = segments.lengths.astype(float)
    draws = np.random.default_rng(0).choice(len(chance), (3, _HYPOTHESES), p=chance / chance.sum())
    a, b, c = segments.planes[draws[:, np.diff(np.sort(draws, axis=0), axis=0).all(0)]]
    first = unit(np.cross(a, b))
    second = unit(np.cross(first, c))
    return best_frame(segments, np.stack([first, second, np.cross(first, second)], 1))
