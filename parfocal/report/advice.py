"""What to change in the next search."""

import bisect
import itertools
import statistics
from collections.abc import Iterator

from parfocal.dimensions import Dimension
from parfocal.history import History
from parfocal.report.text import brief
from parfocal.trial import Trial

_EDGE = 0.05
_FEWEST_PAIRS, _POOR_AGREEMENT = 8, 0.3


def advice(history: History) -> Iterator[str]:
    best = history.best()
    if best and len(history.drawn) > 1:
        for name, value in best.settings.items():
            yield from _edge(name, history.space.search[name], value)
        yield from _misleading_rung(history)


def _edge(name: str, dimension: Dimension, value: float) -> Iterator[str]:
    if not dimension.is_ordered or (dimension.levels or 3) < 3:
        return
    low, high = min(dimension.values), max(dimension.values)
    for end, side, way in ((low, "low", "below"), (high, "high", "above")):
        near = abs(dimension.to_unit(value) - dimension.to_unit(end)) < _EDGE
        if value == end or (near and dimension.is_range):
            yield (
                f"The winner's {name}, {brief(value)}, is at the {side} edge of its range. A "
                f"better value may lie {way} {brief(end)}: widen the range if {name} can go there."
            )


def _misleading_rung(history: History) -> Iterator[str]:
    """Judges each rung by the furthest one that enough trials have reached."""
    rungs = history.space.rungs
    scored = [trial for trial in history.drawn if trial.value is not None]
    well_tried = itertools.takewhile(
        lambda rung: sum(trial.reached(rung) for trial in scored) >= _FEWEST_PAIRS, rungs
    )
    *early, late = [*well_tried] or [0]
    there = [trial for trial in scored if late and trial.reached(late)]
    for rung in reversed(early):
        agreement = _spearman(there, rung, late)
        if agreement is not None and agreement < _POOR_AGREEMENT:
            yield (
                f"Step {rung} ranked trials badly: for the {len(there)} that got to step {late}, "
                f"the rank correlation between the two is {agreement:.2f}. Good settings may have "
                f"been cut. Search again with --grace {rungs[rungs.index(rung) + 1]}."
            )
            return


def _spearman(trials: list[Trial], early: int, late: int) -> float | None:
    pairs = [(trial.score_at(early), trial.score_at(late)) for trial in trials]
    known = [(a, b) for a, b in pairs if a is not None and b is not None]
    if len(known) < _FEWEST_PAIRS or len({b for _, b in known}) == 1:
        return None
    if len({a for a, _ in known}) == 1:
        return 0
    return statistics.correlation(*(_ranks(column) for column in zip(*known, strict=True)))


def _ranks(values: tuple[float, ...]) -> list[float]:
    order = sorted(values)
    return [bisect.bisect_left(order, v) + bisect.bisect_right(order, v) for v in values]
