"""Where values lie along an axis, and where its ticks go."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from parfocal.dimensions import Dimension
from parfocal.report.text import brief

_MOST_TICKS, _LONGEST_LABEL = 8, 12
_PADDING = 0.04


class Axis(NamedTuple):
    label: str
    place: Callable[[Any], float]
    """A value's place in [0, 1]. One beyond an end lies at that end."""
    ticks: list[tuple[float, str]]


def for_numbers(label: str, values: Iterable[float], *, log: bool | None = None) -> Axis:
    """By default it is logarithmic if the values are positive and far apart."""
    numbers = np.fromiter(values, float).clip(-1e300, 1e300)
    low, high = float(numbers.min()), float(numbers.max())
    log = low > 0 and (high > 8 * low if log is None else log)
    start, end = (math.log10(low), math.log10(high)) if log else (low, high)
    margin = _PADDING * (end - start) or 0.05 * abs(start) or 1

    def place(value: float) -> float:
        at = math.log10(max(value, 1e-300)) if log else value
        return min(max((at - start + margin) / (end - start + 2 * margin), 0), 1)

    ticks = _log_ticks(low, high) if log and high > 8 * low else _linear_ticks(low, high)
    return Axis(label, place, [(place(tick), _label(tick)) for tick in ticks])


def for_scores(label: str, scores: list[float], mode: str) -> Axis:
    """It leaves out scores so bad that they would squeeze the rest into a line."""
    losses = np.array(scores).clip(-1e300, 1e300) * (sign := 1 if mode == "min" else -1)
    best, most = losses.min(), np.quantile(losses, 0.75)
    worst = max(most + 3 * (most - best), 10 * most if best > 0 and most > 5 * best else most)
    return for_numbers(label, sign * losses[losses <= worst] if most > best else scores)


def for_setting(name: str, dimension: Dimension) -> Axis:
    if dimension.is_range:
        axis = for_numbers(name, dimension.values, log=dimension.is_log)
        whole = [tick for tick in axis.ticks if "." not in tick[1]]
        return axis._replace(ticks=whole) if dimension.is_whole else axis
    shown = dimension.values[:: math.ceil(len(dimension.values) / _MOST_TICKS)]
    return Axis(name, dimension.to_unit, [(dimension.to_unit(v), _short(brief(v))) for v in shown])


def _linear_ticks(low: float, high: float) -> list[float]:
    if high - low <= 1e-9 * abs(high):
        return [low]
    decade = 10 ** math.floor(math.log10((high - low) / 6))
    step = next(n * decade for n in (1, 2, 5, 10) if (high - low) / (n * decade) <= 6)
    return [
        n * step for n in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    ]


def _log_ticks(low: float, high: float) -> list[float]:
    decades = range(math.floor(math.log10(low)), math.floor(math.log10(high) + 1e-9) + 1)
    leads = (1, 3) if high <= 1000 * low else (1,)
    ticks = [
        n * 10.0**d for d in decades for n in leads if 0.999 * low <= n * 10.0**d <= 1.001 * high
    ]
    return ticks[:: math.ceil(len(ticks) / 6)]


def _label(number: float) -> str:
    return f"{number:.6g}".replace("e-0", "e-").replace("e+0", "e")


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"
