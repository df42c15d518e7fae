"""Where to begin a search, judged by earlier ones."""

import json
from collections.abc import Sequence
from os import PathLike

import numpy as np
from scipy.special import ndtri

from parfocal.curves import read
from parfocal.errors import InputError
from parfocal.policy.cube import units
from parfocal.space import Settings, Space

_HINTS = 8


def hints(space: Space, earlier: Sequence[str | PathLike[str]]) -> list[Settings]:
    """The best settings of each earlier search, brought into this space's ranges.

    Those come first whose nearest neighbours did best in all of the searches.
    """
    if not space.drawn:
        raise InputError("guides drawn settings, and this search has none. Remove it.")
    ranked = [_ranked(space, address) for address in earlier]
    best = (
        settings for trials in ranked for settings in trials[: min(_HINTS, len(trials) // 4 + 1)]
    )
    candidates = list(
        {json.dumps(settings, sort_keys=True): settings for settings in best}.values()
    )
    points = units(space.drawn, candidates)
    merit = np.sum([_neighbours_merit(points, units(space.drawn, trials)) for trials in ranked], 0)
    return [candidates[index] for index in merit.argsort(kind="stable")[:_HINTS]]


def _ranked(space: Space, name: str | PathLike[str]) -> list[Settings]:
    curves = read(name, space.metric, space.mode)
    if np.isinf(curves.bests).all():
        raise InputError(f"{name} has no trial with a score.")
    ranked = [_within(space, curves.settings[i]) for i in curves.bests.argsort(kind="stable")]
    if not any(ranked):
        raise InputError(f"{name} has no value that suits {' or '.join(space.drawn)}.")
    return ranked


def _within(space: Space, settings: Settings) -> Settings:
    nearest = {name: d.nearest(settings.get(name)) for name, d in space.drawn.items()}
    return {name: value for name, value in nearest.items() if value is not None}


def _neighbours_merit(points: np.ndarray, ranked: np.ndarray) -> np.ndarray:
    places = [np.nansum(np.square(ranked - point), 1).argmin() for point in points]
    return ndtri((np.array(places) + 0.5) / len(ranked))
