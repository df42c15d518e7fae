"""What a search found, in sentences for the terminal and the page."""

import shlex
from collections import Counter
from collections.abc import Iterator

from parfocal.report.text import brief, duration
from parfocal.results import Results, TrialResult

_MOST_NAMED = 8


def tally(results: Results) -> str:
    states = Counter(trial.state for trial in results.ranking if trial.repeat_of is None)
    counts = ", ".join(f"{number:,} {state}" for state, number in states.items()) or "no trials"
    repeats = len(results.trials) - states.total()
    more = f", and {repeats} more to repeat the finalists" if repeats else ""
    return f"Search {results.state} after {duration(results.seconds)}: {counts}{more}."


def findings(results: Results) -> Iterator[str]:
    if not (best := results.best):
        return
    space, verdict = results.space, results.verdict
    yield f"Best: {_describe(best, results)}."
    yield from _describe_scored_model(best, results)
    if verdict.noise is not None:
        others = (
            f"within noise of {_trials(verdict.ties)}" if verdict.ties else "clear of the others"
        )
        yield f"Seeds move {results.metric} by {brief(verdict.noise)}, so the winner is {others}."
    if verdict.cheapest is not None:
        yield f"On the Pareto front with {space.tradeoff}: {_trials(verdict.front)}."
        cheapest = results.trials[verdict.cheapest]
        if cheapest is best:
            yield f"No trial that ties with the winner is better on {space.tradeoff}."
        else:
            yield f"Cheapest that ties with the winner: {_describe(cheapest, results)}."
    elif space.tradeoff and best.state == "finished":
        yield f"The winner has no {space.tradeoff}. In [tradeoff], name a metric or a setting."


def rerun_command(results: Results) -> str | None:
    out = str(results.out)
    out = f"./{out}" if out.startswith("-") else out
    return shlex.join(["parfocal", "rerun", out, str(results.best.trial)]) if results.best else None


def _describe_scored_model(best: TrialResult, results: Results) -> Iterator[str]:
    trial, metric = results.get_trial_record(best), results.metric
    if results.exported and trial.scored_step < trial.step:
        yield f"best/ holds the model of step {trial.scored_step}, the last that reported {metric}."
    if results.space.pauses and (retraining := trial.retraining):
        first_score = trial.steps[retraining.step - 1].metrics[metric]
        yield (
            f"Trial {best.trial} was trained again because {retraining.cause}. Its {metric} is "
            f"the new model's: {brief(retraining.score)}, where the first had {brief(first_score)}."
        )


def _describe(trial: TrialResult, results: Results) -> str:
    space = results.space
    short = "" if trial.state == "finished" else f" ({trial.state} at step {trial.steps})"
    mean = f" (mean of {len(trial.seeds)} seeds)" if len(trial.seeds) > 1 else ""
    shown = {space.tradeoff: trial.tradeoff} if trial.tradeoff is not None else {}
    shown |= {name: trial.config[name] for name in space.search if name in trial.config}
    rest = "".join(f", {name} {brief(value)}" for name, value in shown.items())
    return f"trial {trial.trial}{short}, {results.metric} {brief(trial.value)}{mean}{rest}"


def _trials(numbers: list[int]) -> str:
    more = f" and {len(numbers) - _MOST_NAMED} more" if numbers[_MOST_NAMED:] else ""
    return f"trial{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:_MOST_NAMED]))}{more}"
