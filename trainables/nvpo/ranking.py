"""From the network's estimates to an answer: polished, scored by their lines and ranked."""

from itertools import combinations

import numpy as np

from trainables.nvpo.manhattan import best_frame, frames_about
from trainables.nvpo.polish import evidence, explained, polish
from trainables.nvpo.segments import Segments

CONFIDENT = 0.5
"""The score from which a direction is more than chance."""

_CHANCE = 20.0
"""The evidence that scores `CONFIDENT`. The best crossing of stray lines seldom reaches it."""
_SAME = np.cos(np.radians(4))
_WITH_THREE_AXES, _WITH_TWO_AXES = 0.75, 0.88
"""A frame must explain this share of what the best three free directions do."""


def rank(
    segments: Segments, estimates: np.ndarray, *, orthogonal: bool
) -> tuple[np.ndarray, np.ndarray]:
    """(k, 3) estimates → (k, 3) directions and their (k,) scores, falling from at most 1."""
    free = _by_evidence(segments, polish(segments, estimates))
    frame = _supported_frame(segments, free) if orthogonal else None
    if frame is None:
        directions, scores = free, _scores(segments, free)
    else:
        directions = np.concatenate([frame, free])
        scores = _scores(segments, directions)
        scores[:3] = np.maximum(scores[:3], 1e-3)
        scores[2] = max(scores[2], 0.9 * scores[:2].min())  # Two axes imply the third.
        scores[3:] *= scores[:3].min()
    repeats = np.tril(np.abs(directions @ directions.T) > _SAME, -1).any(1)
    scores[repeats] = 0
    order = np.lexsort((repeats, -scores))[: len(estimates)]
    return directions[order], scores[order]


def _supported_frame(segments: Segments, free: np.ndarray) -> np.ndarray | None:
    """The best orthogonal frame, unless the lines show one family only or meet at other angles."""
    frame = _by_evidence(segments, best_frame(segments, frames_about(segments, free)))
    _, second, third = evidence(segments, frame)
    needed = _WITH_THREE_AXES if third > 0 else _WITH_TWO_AXES
    rival = explained(segments, np.array(list(combinations(free, 3)))).max()
    supported = max(second, third) > 0 and explained(segments, frame) > needed * rival
    return frame if supported else None


def _by_evidence(segments: Segments, directions: np.ndarray) -> np.ndarray:
    """Strongest first, given that each keeps only the lines that those before it leave."""
    directions = directions[np.argsort(-explained(segments, directions[:, None]), kind="stable")]
    return directions[np.argsort(-evidence(segments, directions), kind="stable")]


def _scores(segments: Segments, directions: np.ndarray) -> np.ndarray:
    # A sigmoid would round every strong direction to 1, and lose their order.
    odds = (np.logaddexp(evidence(segments, directions), 0) / _CHANCE) ** 2
    return odds / (1 + odds)
