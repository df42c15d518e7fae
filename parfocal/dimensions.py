"""The ways in which a setting can be searched."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, get_args

Kind = Literal["uniform", "loguniform", "int", "logint", "choice", "grid"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True)
class Dimension:
    kind: Kind
    values: list[Any]
    """The two ends of a range, or every value of a choice or a grid."""
    prior: Any = None
    step: float | None = None
    """A linear range takes only its low end plus multiples of this."""
    when: dict[str, list[Any]] = field(default_factory=dict)
    """It applies only while each of these settings has one of those values."""

    @cached_property
    def is_range(self) -> bool:
        return self.kind not in ("choice", "grid")

    @cached_property
    def is_log(self) -> bool:
        return self.kind in ("loguniform", "logint")

    @cached_property
    def is_whole(self) -> bool:
        return self.kind in ("int", "logint")

    @cached_property
    def is_continuous(self) -> bool:
        return self.is_range and not self._spacing

    @cached_property
    def is_ordered(self) -> bool:
        """Whether values that are near in [0, 1] are alike."""
        numbers = all(type(value) in (int, float) for value in self.values)
        return numbers and self.values in (sorted(self.values), sorted(self.values, reverse=True))

    @cached_property
    def levels(self) -> int | None:
        """How many values it has, if those lie evenly in [0, 1]."""
        if not self.is_range:
            return len(self.values)
        start, end = self._span
        return round((end - start) / self._spacing) if self._spacing and not self.is_log else None

    def applies(self, settings: Mapping[str, Any]) -> bool:
        return all(name in settings and settings[name] in on for name, on in self.when.items())

    def from_unit(self, unit: float) -> Any:
        """The value at a point of [0, 1], so that a uniform point gives a fair draw."""
        if not self.is_range:
            return self.values[min(int(unit * len(self.values)), len(self.values) - 1)]
        start, end = self._span
        value = start * (end / start) ** unit if self.is_log else start + unit * (end - start)
        return self.nearest(float(value))

    def to_unit(self, value: Any) -> float:
        if not self.is_range:
            return (self.values.index(value) + 0.5) / len(self.values)
        start, end = self._span
        if self.is_log:
            return math.log(value / start) / math.log(end / start)
        return (value - start) / (end - start)

    def nearest(self, value: Any) -> Any:
        """The closest value that it can take. None if there is no telling which that is."""
        if not self.is_range and value in self.values:
            return self.values[self.values.index(value)]
        if not (self.is_ordered and type(value) in (int, float) and math.isfinite(value)):
            return None
        if not self.is_range:
            return min(self.values, key=lambda other: abs(other - value))
        low, high = self.values
        value = min(max(value, low), high)
        if not self._spacing:
            return value
        count = round((value - low) / self._spacing)
        if self.is_whole:
            return low + count * int(self._spacing)
        return float(Decimal(str(low)) + count * Decimal(str(self.step)))  # Not 0.30000000000000004

    def __str__(self) -> str:
        extras = {"step": self.step, "prior": self.prior, "when": self.when or None}
        shown = (f", {name} {value}" for name, value in extras.items() if value is not None)
        return f"{self.kind} {self.values}{''.join(shown)}"

    @cached_property
    def _spacing(self) -> float:
        return self.step or int(self.is_whole)

    @cached_property
    def _span(self) -> tuple[float, float]:
        """A range with half a step more at each end, so that the ends get their full share."""
        low, high = self.values
        return low - self._spacing / 2, high + self._spacing / 2
