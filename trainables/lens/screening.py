"""Finding the few corners, or whole frames, that a detector got wrong."""

from dataclasses import dataclass
from functools import lru_cache
from math import nan
from typing import NamedTuple

import torch
from torch import Tensor

from trainables.lens import poses
from trainables.lens.bundle import Bundle, Linearization, adjust, cross_validate
from trainables.lens.frames import MIN_TRAINING_FRAMES, Frames
from trainables.lens.lens import Lens
from trainables.lens.parametric import INTRINSICS
from trainables.lens.start import check_focal, starts

_FREE = (*INTRINSICS, "k2", "k4", "k6", "p1", "p2")
_ROUNDS = 4
_FOLDS = 12
_NEIGHBOURS = 9
_MEDIANS = 6
"""Gaussian noise puts one corner in 10¹¹ this many median errors off."""
_HARMLESS = 1.0
"""Pixels."""
_NOISIER = 4
_LEAST_KEPT = 0.6


class WrongCorner(NamedTuple):
    frame: str
    error: float
    u: float
    v: float


@dataclass(frozen=True, eq=False)
class Screening:
    kept: Frames
    lens: Lens
    """A rough one."""
    rms: float
    """Pixels, under that."""
    wrong_corners: list[WrongCorner]
    wrong_frames: dict[str, float]
    """With the median error of each."""


@lru_cache(maxsize=2)
def screen(frames: Frames) -> Screening:
    """Raises ValueError if the frames do not come from one lens, or leave its focal length open."""
    corners, kept = frames.seen, frames
    for _ in range(_ROUNDS):
        bundle = _rough(kept)
        corners, miss = _right_corners(bundle, frames, corners)
        sound = _sound_frames(frames.keeping(corners), miss.masked_fill(~corners[..., None], nan))
        if corners[sound].sum() < _LEAST_KEPT * frames.seen.sum() or (
            len(sound) < MIN_TRAINING_FRAMES <= len(frames)
        ):
            raise ValueError(
                "no one lens explains these corners. Check the board's layout, and that all "
                "photos are from one camera at one zoom."
            )
        whole = len(sound) == len(frames) and corners.equal(frames.seen)
        before, kept = kept, frames if whole else frames.keeping(corners).take(sound)
        if kept == before:
            break
    check_focal(bundle)
    errors = miss.norm(dim=-1)
    wrong = [
        WrongCorner(frames.names[i], float(errors[i, j]), *frames.pixels[i, j].tolist())
        for i, j in (frames.seen & ~corners).nonzero().tolist()
        if i in sound
    ]
    unsound = {
        name: float(errors[i].nanmedian()) for i, name in enumerate(frames.names) if i not in sound
    }
    return Screening(kept, bundle.lens, bundle.frames.rms(bundle.residuals), wrong, unsound)


def held_out_rms(bundle: Bundle) -> float:
    """Pixels, under rough lenses that were each fitted without the frames that they score."""
    folds = Linearization(adjust(bundle, _FREE, iterations=2), _FREE).folds(_FOLDS)
    return float((cross_validate(folds).sum() / bundle.frames.seen.sum()).sqrt())


def _rough(frames: Frames) -> Bundle:
    fits = (adjust(bundle, _FREE, iterations=10) for bundle in starts(frames))
    return min(fits, key=lambda bundle: bundle.cost)


def _right_corners(bundle: Bundle, frames: Frames, corners: Tensor) -> tuple[Tensor, Tensor]:
    """A better (frames, n) mask than `corners`, and the residuals, which are NaN for padding."""
    for _ in range(_ROUNDS):
        found = poses.locate(bundle.lens, frames.keeping(corners))
        miss = poses.residuals(bundle.lens, frames, found)
        miss[~frames.seen] = nan
        errors = miss.norm(dim=-1)
        usual = errors.nanmedian(1).values.clamp(min=float(errors.nanmedian()))
        limit = (_MEDIANS * usual).clamp(min=_HARMLESS)
        before, corners = corners, frames.seen.clone()
        for frame, suspects in enumerate(errors > limit[:, None]):
            corners[frame, suspects] = _apart(frames, miss, frame, suspects) <= limit[frame]
        if corners.equal(before):
            break
    return corners, miss


def _sound_frames(frames: Frames, miss: Tensor) -> list[int]:
    """Those that are neither far off as a whole, nor far noisier than the rest, as from blur."""
    some = slice(None, None, 1 + miss.shape[1] // 64)
    apart = torch.stack([_apart(frames, miss, frame, some) for frame in range(len(frames))])
    noise = apart.square().nanmean(1).sqrt()
    typical = miss.norm(dim=-1).nanmedian(1).values
    quiet = noise <= max(_NOISIER * float(noise.median()), _HARMLESS / 5)
    near = typical <= max(_MEDIANS * float(typical.median()), _HARMLESS)
    return (quiet & near).nonzero()[:, 0].tolist()


def _apart(frames: Frames, miss: Tensor, frame: int, corners: Tensor | slice) -> Tensor:
    """How far the residuals of some corners are from those of their neighbours.

    A lens that does not fit yet, or a bent board, moves neighbours alike. A wrong corner does not.
    """
    board, seen = frames.board[frame], frames.seen[frame]
    near = torch.cdist(board[corners], board[seen]).argsort(1)[:, :_NEIGHBOURS]
    return (miss[frame, corners] - miss[frame, seen][near].median(1).values).norm(dim=-1)
