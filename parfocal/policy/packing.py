"""How much of a GPU a trial gets under `gpus = "auto"`."""

import itertools
import math

from parfocal.history import History

MOST_PER_GPU = 16
_RECENT = 30


def gpu_share(history: History, trial: int) -> float:
    """A whole GPU until one trial has been measured, and then what nine in ten have needed.

    Shares are 1, 1/2, 1/4 and so on. They then fill a GPU, and few workers have to be replaced
    because their share is the wrong one.
    """
    recent = sorted(itertools.islice(reversed(history.gpu_shares.values()), _RECENT))
    if not recent:
        return 1
    usual = recent[math.ceil(0.9 * len(recent)) - 1]
    needed = max(usual, history.gpu_shares.get(trial, 0), 1 / MOST_PER_GPU)
    return min(2.0 ** math.ceil(math.log2(needed)), 1)
