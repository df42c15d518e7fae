"""Cross-validation by whole frames: every frame is held out once."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import torch
from torch import Tensor

from trainables.lens import poses
from trainables.lens.bundle import Bundle, adjust
from trainables.lens.frames import Frames
from trainables.lens.lens import Lens

_FOLDS = 4


def folds(frames: Frames) -> list[tuple[list[int], list[int]]]:
    """The frames that each fold fits, and those that it holds out."""
    count, every = min(_FOLDS, len(frames)), range(len(frames))
    return [([i for i in every if i % count != k], list(every[k::count])) for k in range(count)]


@lru_cache(maxsize=1)
def split(bundle: Bundle, free: Sequence[str]) -> list[Bundle]:
    """The bundle of each fold, with the `free` parameters fitted anew."""
    return [adjust(bundle.take(fitted), free, iterations=5) for fitted, _ in folds(bundle.frames)]


def held_out_residuals(frames: Frames, lenses: Sequence[Lens]) -> Tensor:
    """(frames, n, 2), each frame under the lens of the fold that held it out."""
    return by_fold(frames, lambda fold, held: poses.held_out_residuals(lenses[fold], held))


def by_fold(frames: Frames, residuals: Callable[[int, Frames], Tensor]) -> Tensor:
    """The residuals of each fold's number and held-out frames, put together."""
    together = torch.zeros_like(frames.pixels)
    for fold, (_, held) in enumerate(folds(frames)):
        together[held] = residuals(fold, frames.take(held))
    return together
