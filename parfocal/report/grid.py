"""A grid laid out as a table: its last axis runs across, and the others down."""

import itertools
from typing import Any, NamedTuple

from parfocal.results import Results, TrialResult

_MOST_CELLS = 400


class Grid(NamedTuple):
    down: list[str]
    across: str
    rows: list[tuple[tuple[Any, ...], list[TrialResult | None]]]
    """The values of `down`, and then each cell's best trial."""


def lay_out(results: Results) -> Grid | None:
    space = results.space
    if not (space.grid and results.best and len(space.cells) <= _MOST_CELLS):
        return None
    *down, across = space.grid
    best: dict[str, TrialResult] = {}
    for trial in results.ranking:
        best.setdefault(repr({n: trial.config[n] for n in space.grid if n in trial.config}), trial)

    def at(*values: Any) -> TrialResult | None:
        return best.get(repr(space.applying(dict(zip(space.grid, values, strict=True)))))

    combinations = itertools.product(*(space.grid[name] for name in down))
    return Grid(down, across, [(v, [at(*v, x) for x in space.grid[across]]) for v in combinations])
