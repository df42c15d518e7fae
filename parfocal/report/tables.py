"""The plan of a search, its ranking and its grid, for the terminal."""

from collections.abc import Iterator
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from parfocal.report import grid, outcome, ranking
from parfocal.report.text import brief, count, duration
from parfocal.results import Results, TrialResult
from parfocal.space import Space

_MOST_ERRORS = 5
_STYLES = {"finished": "", "running": "cyan", "diverged": "red", "failed": "red"}


def plan(space: Space, budget: float | None, out: object, tracking: str) -> RenderableType:
    rows = {
        "trainable": space.trainable,
        "metric": f"{space.metric} ({space.mode})",
        "trials": f"{space.trials:,}"
        if space.trials
        else "as many as the budget allows"
        if budget
        else "until a plateau",
        "grid": count(len(space.cells), "cell") if space.grid else None,
        "rungs": f"at steps {', '.join(map(str, space.rungs))}",
        "brackets": str(space.brackets),
        "seeds": f"{space.seeds} for each finalist" if space.seeds > 1 else None,
        "tradeoff": space.tradeoff and f"{space.tradeoff} ({space.tradeoff_mode})",
        "target": None if space.target is None else str(space.target),
        "plateau": space.plateau and count(space.plateau, "trial"),
        "like": f"first {space.hints[0]}" if space.hints else None,
        "budget": budget and duration(budget),
        "seed": str(space.seed),
        "resources": f"cpus {space.cpus:g}, gpus {space.gpus} for each trial",
        "out": str(out),
        "tracking": tracking,
    }
    table = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
    settings = {f"[fixed] {name}": repr(value) for name, value in space.fixed.items()}
    settings |= {f"[search] {name}": str(dimension) for name, dimension in space.search.items()}
    for name, text in (rows | settings).items():
        if text:
            table.add_row(name, text)
    return table


def summary(results: Results, top: int) -> RenderableType:
    parts = [_ranking(results, rows)] if (rows := ranking.top(results, top)) else []
    parts += [_grid(results, cells)] if (cells := grid.lay_out(results)) else []
    return Group(*parts, *(Text(line, overflow="fold") for line in _outcome(results)))


def _ranking(results: Results, ranked: ranking.Ranking) -> Table:
    table = _table(*ranked.headers)
    for trial, cells in ranked.rows:
        style = "bold" if trial is results.best else _STYLES.get(trial.state, "dim")
        table.add_row(*cells, style=style)
    if ranked.left_out:
        table.caption = f"and {ranked.left_out:,} more"
    return table


def _grid(results: Results, cells: grid.Grid) -> Table:
    first, *others = map(brief, results.space.grid[cells.across])
    table = _table(*cells.down, f"{cells.across} {first}", *others)
    table.title = f"{results.metric} by {' and '.join(results.space.grid)}"
    for values, trials in cells.rows:
        table.add_row(*map(brief, values), *(_cell(trial, results) for trial in trials))
    return table


def _cell(trial: TrialResult | None, results: Results) -> Text:
    if trial is None or trial.value is None:
        return Text(trial.state if trial else "–", _STYLES.get(trial.state if trial else "", "dim"))
    if trial.state == "finished":
        return Text(brief(trial.value), "bold" if trial is results.best else "")
    return Text(f"{brief(trial.value)} {trial.state}", _STYLES.get(trial.state, "dim"))


def _outcome(results: Results) -> Iterator[str]:
    yield outcome.tally(results)
    errors = {trial.error: trial for trial in reversed(results.trials) if trial.error}
    for trial in sorted(errors.values(), key=lambda trial: trial.trial)[:_MOST_ERRORS]:
        yield f"Trial {trial.trial} {trial.state}: {trial.error}"
    yield from outcome.findings(results)
    if results.state == "finished" and results.exported:
        yield f"Its export: {results.out}/best"


def _table(*headers: Any) -> Table:
    columns = (Column(header, justify="right", overflow="fold") for header in headers)
    return Table(*columns, box=box.SIMPLE_HEAD, title_justify="left", caption_justify="left")
