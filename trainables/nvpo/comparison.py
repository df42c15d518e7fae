"""The whole pipeline beside the unpolished network and the line baseline, on labelled scenes."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from trainables.nvpo.anchors import PROPOSALS
from trainables.nvpo.baseline import lines_and_ransac
from trainables.nvpo.detector import Detector
from trainables.nvpo.metrics import errors_to_nearest
from trainables.nvpo.ranking import rank
from trainables.nvpo.scene import Scene
from trainables.nvpo.segments import find_segments

METHODS = {
    "pipeline": "Whole pipeline",
    "unpolished": "Network, unpolished",
    "proposals": "Proposals alone",
    "baseline": "LSD + RANSAC",
}


def compare(detector: Detector, scenes: Iterable[Scene]) -> dict[str, np.ndarray]:
    """Each method's errors in degrees, on its three best directions or as many as are labelled."""
    errors = defaultdict(list)
    for scene in scenes:
        count = max(len(scene.directions), 3)
        path, _ = detector.trace(scene, max(count, PROPOSALS))
        found = {
            "pipeline": rank(find_segments(scene), path[-1], orthogonal=True)[0],
            "unpolished": path[-1],
            "proposals": path[0],
            "baseline": lines_and_ransac(scene),
        }
        for method, directions in found.items():
            errors[method].append(errors_to_nearest(scene.directions, directions[:count]))
    return {method: np.concatenate(errors[method]) for method in METHODS}
