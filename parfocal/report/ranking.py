"""The ranked trials as rows of text."""

from typing import NamedTuple

from parfocal.report.text import brief
from parfocal.results import Results, TrialResult


class Ranking(NamedTuple):
    headers: list[str]
    rows: list[tuple[TrialResult, list[str]]]
    left_out: int


def top(results: Results, count: int) -> Ranking | None:
    """Repeats are not listed: their scores stand beside their finalists'."""
    space = results.space
    trials = [trial for trial in results.ranking if trial.repeat_of is None]
    seeds = ["seeds"] * (space.seeds > 1)
    tradeoff = [space.tradeoff] if space.tradeoff and space.tradeoff not in space.search else []

    def cells(trial: TrialResult) -> list[str]:
        values = [
            trial.trial,
            trial.state,
            trial.steps,
            trial.value,
            *[trial.tradeoff] * len(tradeoff),
        ]
        shown = ["–" if value is None else brief(value) for value in values]
        shown += [brief(trial.config.get(name, "–")) for name in space.search]
        return shown + [" ".join(map(brief, trial.seeds)) if trial.seeds[1:] else ""] * len(seeds)

    headers = ["trial", "state", "steps", results.metric, *tradeoff, *space.search, *seeds]
    rows = [(trial, cells(trial)) for trial in trials[:count]]
    return Ranking(headers, rows, len(trials) - len(rows)) if trials else None
