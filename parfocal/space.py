"""A space, checked and complete: what a search tries, and how trials are compared."""

import itertools
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from parfocal.dimensions import Dimension

Settings = dict[str, Any]
"""Values by name, as JSON holds them."""

_USUAL_TOLERANCE = 0.01


@dataclass(frozen=True, kw_only=True)
class Space:
    name: str = "search"
    trainable: str = ""
    folder: str = "."
    """Where the space's file lies, and with it a trainable that is named by its file."""
    metric: str
    mode: Literal["min", "max"] = "min"
    steps: int
    trials: int | None = None
    """None leaves it to the budget to end the search."""
    seed: int = 0
    seeds: int = 1
    """How many times each finalist is trained."""
    tolerance: float | None = None
    """Scores that differ by no more than this count as equal."""
    pauses: bool = True
    """False for a generator function."""

    defaults: Settings = field(default_factory=dict)
    """The trainable's own values, to be shown. It is never given them."""
    fixed: Settings = field(default_factory=dict)
    search: dict[str, Dimension] = field(default_factory=dict)
    hints: list[Settings] = field(default_factory=list)
    """The best settings of earlier searches, best first. Each may lack some."""

    tradeoff: str | None = None
    """A second objective: a metric or a setting."""
    tradeoff_mode: Literal["min", "max"] = "min"
    target: float | None = None
    plateau: int | None = None

    grace: int = 1
    reduction_factor: float = 3
    brackets: int = 1

    cpus: float = 1
    gpus: float | Literal["auto"] = "auto"
    step_timeout: float | None = None

    @cached_property
    def grid(self) -> dict[str, list[Any]]:
        return {name: d.values for name, d in self.search.items() if d.kind == "grid"}

    @cached_property
    def drawn(self) -> dict[str, Dimension]:
        return {name: d for name, d in self.search.items() if d.kind != "grid"}

    @cached_property
    def cells(self) -> list[Settings]:
        """Every combination of the grid's values. With no grid, that is one empty cell."""
        combinations = itertools.product(*self.grid.values())
        cells = (dict(zip(self.grid, values, strict=True)) for values in combinations)
        if not any(self.search[name].when for name in self.grid):
            return list(cells)
        return list({repr(cell): cell for cell in map(self.applying, cells)}.values())

    @cached_property
    def starts(self) -> list[Settings]:
        """What is tried first: the priors, and then the hints."""
        priors = {name: d.prior for name, d in self.drawn.items() if d.prior is not None}
        return [priors] * bool(priors) + self.hints

    @cached_property
    def rungs(self) -> list[int]:
        """The steps at which trials are compared. The last is the end of training."""
        rungs = [self.grace]
        while rungs[-1] < self.steps:
            rungs.append(max(round(rungs[-1] * self.reduction_factor), rungs[-1] + 1))
        return [*rungs[:-1], self.steps]

    def applying(self, settings: Settings) -> Settings:
        """Without the settings that are ruled out. One whose condition is not drawn yet stays."""
        kept = dict(settings)
        for name, dimension in self.search.items():
            if dimension.when.keys() <= settings.keys() and not dimension.applies(kept):
                kept.pop(name, None)
        return kept

    def on_target(self, score: float | None) -> bool:
        if score is None or self.target is None:
            return False
        return self.loss(score) <= self.loss(self.target)

    def margin(self, score: float) -> float:
        """By how much another score must differ from this one to count."""
        return _USUAL_TOLERANCE * abs(score) if self.tolerance is None else self.tolerance

    def priced(self, value: float) -> float:
        """The second objective with the sign that makes lower better, or back."""
        return value if self.tradeoff_mode == "min" else -value

    def loss(self, score: float) -> float:
        """A score with the sign that makes lower better."""
        return score if self.mode == "min" else -score
