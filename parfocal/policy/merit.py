"""One number for each trial, to which every rung contributes."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from parfocal.space import Space
from parfocal.trial import Trial


def merits(space: Space, trials: Sequence[Trial]) -> np.ndarray:
    """Normal scores of the trials' ranks, lower for better, so that no scale or outlier matters.

    The first rung ranks all. At each later one, the trials that got there swap their places among
    themselves. So scores from two rungs are never compared, and a good trial loses nothing for
    not having been promoted yet.
    """
    scores = ndtri((np.arange(len(trials)) + 0.5) / len(trials))
    there = list(range(len(trials)))
    for rung in space.rungs:
        if rung > space.grace:
            there = [i for i in there if trials[i].reached(rung)]
        if len(there) > 1:
            losses = np.array([_loss(space, trials[i], rung) for i in there])
            order, sums = np.sort(losses), np.append(0, np.sort(scores[there]).cumsum())
            first, last = order.searchsorted(losses), order.searchsorted(losses, "right")
            scores[there] = (sums[last] - sums[first]) / (last - first)  # Ties share their places.
    return scores


def _loss(space: Space, trial: Trial, rung: int) -> float:
    score = None if trial.lost else trial.score_at(rung)
    return math.inf if score is None else space.loss(score)
