"""What the finished trials say besides the winner: the noise, the ties and the trade-off."""

import math
import statistics
from dataclasses import dataclass

from parfocal.history import History
from parfocal.policy.front import pareto
from parfocal.trial import Trial

_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Verdict:
    noise: float | None
    """The score's standard deviation from seed to seed, pooled over the finalists."""
    ties: list[int]
    """The finished trials that cannot be told from the winner, best first."""
    front: list[int]
    """The finished trials that no other beats on both objectives, best score first."""
    cheapest: int | None
    """Of the winner and its ties, the best on the second objective."""


def judge(history: History) -> Verdict:
    space = history.space
    finished = sorted((t for t in history.drawn if t.state == "finished"), key=history.standing)
    samples = [scores for trial in finished if len(scores := trial.seed_scores) > 1]
    freedom = sum(len(scores) - 1 for scores in samples)
    squares = sum((len(scores) - 1) * statistics.variance(scores) for scores in samples)
    noise = math.sqrt(squares / freedom) if freedom else None
    steady = {t: space.loss(t.mean) for t in finished[:1] + _steady(finished) if t.mean is not None}
    if not steady:
        return Verdict(noise, [], [], None)

    best, *others = steady
    margin = space.margin(steady[best]) if noise is None else space.tolerance or 0
    spread = noise * _student(freedom) if noise else 0

    def ties(trial: Trial) -> bool:
        error = math.sqrt(1 / len(best.seed_scores) + 1 / len(trial.seed_scores))
        return steady[trial] - steady[best] <= max(margin, spread * error)

    tied = [trial.number for trial in others if ties(trial)]
    points = {t.number: (loss, t.cost) for t, loss in steady.items() if t.cost is not None}
    priced = (number for number in (best.number, *tied) if number in points)
    return Verdict(
        noise, tied, pareto(points), min(priced, key=lambda n: points[n][1], default=None)
    )


def _steady(trials: list[Trial]) -> list[Trial]:
    return [trial for trial in trials if not any(repeat.lost for repeat in trial.repeats)]


def _student(freedom: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + _CONFIDENCE) / 2))
