"""Settings as points of the unit cube, with NaN where one does not apply."""

import math
from collections.abc import Sequence

import numpy as np

from parfocal.dimensions import Dimension
from parfocal.space import Settings


def units(dimensions: dict[str, Dimension], settings: Sequence[Settings]) -> np.ndarray:
    """(trials, settings)."""
    rows = [
        [d.to_unit(one[name]) if name in one else math.nan for name, d in dimensions.items()]
        for one in settings
    ]
    return np.reshape(rows, (len(settings), len(dimensions)))


def snapped(dimensions: dict[str, Dimension], points: np.ndarray) -> np.ndarray:
    """Any (points, settings), moved to where the settings that they stand for lie."""
    columns: dict[str, np.ndarray] = {}
    for (name, dimension), column in zip(dimensions.items(), points.T, strict=True):
        if levels := dimension.levels:
            column = (np.floor(column * levels).clip(max=levels - 1) + 0.5) / levels
        for parent, values in dimension.when.items():
            on = [
                not np.isnan(u) and dimensions[parent].from_unit(u) in values
                for u in columns[parent]
            ]
            column = np.where(on, column, math.nan)
        columns[name] = column
    return np.column_stack([*columns.values()])


def folded(points: np.ndarray) -> np.ndarray:
    """Reflected into [0, 1]. Clipping would pile them up at the ends."""
    return np.abs((points + 1) % 2 - 1)
