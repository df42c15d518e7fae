"""What is known of one trial."""

import statistics
from dataclasses import dataclass, field
from typing import Literal

from parfocal.records import Retrained, Stepped
from parfocal.space import Settings

TrialState = Literal["running", "paused", "cut", "finished", "diverged", "failed"]


@dataclass(eq=False, slots=True)
class Trial:
    number: int
    settings: Settings
    bracket: int
    created: float
    seed: int
    repeat_of: int | None = None
    repeats: list[Trial] = field(default_factory=list)
    state: TrialState = "paused"
    until: int = 0
    steps: list[Stepped] = field(default_factory=list)
    scores: list[float | None] = field(default_factory=list)
    """After each step, the latest score. A step need not report one."""
    costs: list[float | None] = field(default_factory=list)
    """The same for the second objective, with the sign that makes lower better."""
    seconds: float = 0
    setup: float = 0
    scored_step: int = 0
    """The last step that reported the metric. `value` is the score of that step's model."""
    checkpoint: int = 0
    scored_checkpoint: int = 0
    """A checkpoint of `scored_step`, which is kept for the export after later ones are saved."""
    retraining: Retrained | None = None
    """Set if `value` comes from training the recorded steps again."""
    device: str = ""
    crashes: int = 0
    """Since its last checkpoint, so that losing many nodes does not end a long trial."""
    error: str = ""
    traceback: str = ""

    @property
    def step(self) -> int:
        return len(self.steps)

    @property
    def checkpoints(self) -> set[int]:
        return {self.checkpoint, self.scored_checkpoint} - {0}

    @property
    def lost(self) -> bool:
        return self.state in ("diverged", "failed")

    @property
    def value(self) -> float | None:
        return self.scores[-1] if self.scores and not self.lost else None

    @property
    def cost(self) -> float | None:
        return self.costs[-1] if self.costs else None

    @property
    def seed_scores(self) -> list[float]:
        """Its own value, and that of each finished repeat."""
        runs = self, *(repeat for repeat in self.repeats if repeat.state == "finished")
        return [run.value for run in runs if run.value is not None]

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.seed_scores) if self.repeats else self.value

    def is_judged(self, grace: int) -> bool:
        return self.lost or (self.reached(grace) and self.value is not None)

    def reached(self, rung: int) -> bool:
        """One that has finished early counts as having reached every rung."""
        return self.state == "finished" or (self.step >= rung and not self.lost)

    def score_at(self, rung: int) -> float | None:
        return self.scores[min(rung, self.step) - 1]
