"""report.html: one page that needs no other file and no network."""

import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from parfocal.history import History
from parfocal.report import figure, grid, outcome, ranking, text
from parfocal.report.advice import advice
from parfocal.report.importance import importance
from parfocal.report.page import axes, charts, exported
from parfocal.results import Results, TrialResult
from parfocal.storage import Folder
from parfocal.storage.disk import disk_faults

FILE = "report.html"
_LISTED = 25


def write(history: History, out: Folder) -> None:
    page = render(history, out)
    with out.writing(FILE) as file, disk_faults(out):
        file.write_text(page, "utf-8", errors="replace")


def render(history: History, out: Folder) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"brief": text.brief, "duration": text.duration}
    results, plotted = Results(out.address, history), charts.Charts(history)
    parts: dict[str, Any] = {
        "results": results,
        "space": history.space,
        "began": time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(history.runs[0].time)),
        "tally": outcome.tally(results),
        "findings": list(outcome.findings(results)),
        "command": outcome.rerun_command(results),
        "advice": list(advice(history)),
        "ranking": ranking.top(results, _LISTED),
        "charts": plotted,
        "importance": importance(history),
        "grid": grid.lay_out(results),
        "heat_of": _heat(results),
        "failures": _by_cause(results.trials),
        "figure": out.exists(figure.FILE) and exported.data_uri(out, figure.FILE),
        "exported": exported.contents(out) if results.exported else None,
    }
    return environment.get_template("report.html.jinja").render(parts)


def _heat(results: Results) -> Callable[[float], float]:
    """From 0 for the worst finished trial to 1 for the best."""
    scores = [t.value for t in results.trials if t.state == "finished" and t.value is not None]
    place = axes.for_scores("", scores or [0], results.space.mode).place
    return lambda score: 1 - place(score) if results.space.mode == "min" else place(score)


def _by_cause(trials: list[TrialResult]) -> list[list[TrialResult]]:
    """The commonest first. Messages that differ only in their numbers have one cause."""
    groups = defaultdict(list)
    for trial in trials:
        if trial.error:
            groups["".join(c for c in trial.error if c not in "0123456789.-")].append(trial)
    return sorted(groups.values(), key=len, reverse=True)
