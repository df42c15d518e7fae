"""Recorded curves as a stand-in for a trainable, with the space that they suggest."""

from typing import Any

import numpy as np

from parfocal.curves import Curves
from parfocal.dimensions import Dimension, Kind
from parfocal.errors import InputError
from parfocal.policy.cube import units
from parfocal.space import Settings, Space

_MOST_LEVELS = 8
"""Numbers that take no more values than this, over many trials, were chosen from a list."""


class Bench:
    def __init__(self, curves: Curves, metric: str) -> None:
        self.curves, rows = curves, curves.settings
        names = dict.fromkeys(name for row in rows for name in row)
        search = {name: _infer([row[name] for row in rows if name in row]) for name in names}
        self.space = Space(
            metric=metric,
            mode=curves.mode,
            steps=max(map(len, curves.scores)),
            trials=len(rows),
            search={name: dimension for name, dimension in search.items() if dimension},
        )
        if not self.space.search:
            raise InputError("has no config.NAME column that differs between its trials.")
        if np.isinf(curves.bests).all():
            raise InputError(f"has no finite {metric}.")
        self._points = units(self.space.search, rows)
        self._unordered = np.array([not d.is_ordered for d in self.space.search.values()])

    def best_hundredth(self) -> float:
        """The score that the best 1% of the trials reach."""
        bests = np.sort(self.curves.bests)
        count = min(-(-len(bests) // 100), int(np.isfinite(bests).sum()))
        return self.space.loss(float(bests[count - 1]))

    def nearest(self, settings: Settings, tried: list[int]) -> int:
        """The closest row that has not been tried."""
        gaps = np.nan_to_num(self._points - units(self.space.search, [settings]))
        distances = np.where(self._unordered, gaps != 0, np.square(gaps)).sum(1)
        distances[tried] = np.inf
        return int(distances.argmin())


def _infer(values: list[Any]) -> Dimension | None:
    distinct = list({repr(value): value for value in values}.values())
    if len(distinct) < 2:
        return None
    if not all(type(value) in (int, float) and np.isfinite(value) for value in distinct):
        return Dimension("choice", distinct)
    if len(distinct) <= min(_MOST_LEVELS, len(values) / 2):
        return Dimension("choice", sorted(distinct))
    ends, whole = [min(distinct), max(distinct)], all(type(value) is int for value in distinct)
    kinds: tuple[Kind, Kind] = ("int", "logint") if whole else ("uniform", "loguniform")
    linear, log = (Dimension(kind, ends) for kind in kinds)
    if ends[0] <= 0 or ends[1] < 10 * ends[0]:
        return linear
    return min(linear, log, key=lambda dimension: _unevenness(dimension, values))


def _unevenness(dimension: Dimension, values: list[Any]) -> float:
    """The Kolmogorov-Smirnov distance from a fair draw."""
    points = np.sort([dimension.to_unit(value) for value in values])
    return float(np.abs(points - np.linspace(0, 1, len(points))).max())
