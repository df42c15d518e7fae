"""What each chart shows, in shares of its width and height. The template draws it."""

import bisect
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from parfocal.history import History
from parfocal.policy.front import pareto
from parfocal.report.page.axes import Axis, for_numbers, for_scores, for_setting
from parfocal.report.text import brief
from parfocal.trial import Trial

_BEST, _OTHERS = 150, 250
_MOST_POINTS = 60
_COLOURS = 6


class Mark(NamedTuple):
    """A line or, with one point, a dot."""

    points: list[tuple[float, float]]
    shade: str
    trial: int | None = None
    note: str = ""


@dataclass
class Chart:
    x: Axis
    y: Axis
    marks: list[Mark]
    rules: list[float] = field(default_factory=list)


class Charts:
    """A trial's shade is that of the last rung that it reached."""

    def __init__(self, history: History) -> None:
        self._history, self._space = history, history.space
        self._ranked = sorted(
            (t for t in history.drawn if t.value is not None), key=history.standing
        )
        rest = self._ranked[_BEST:]
        self._shown = [*self._ranked[:_BEST], *rest[:: len(rest) // _OTHERS + 1]][::-1]
        self.left_out = len(self._ranked) - len(self._shown)
        rungs = self._space.rungs
        self.legend = {self._shade_at(rung): rung for rung in reversed(rungs)}
        """The first rung of each shade, from the last to the first."""

    def progress(self) -> Chart | None:
        """The best score so far at each rung, against the search's time."""
        history, space, lines = self._history, self._space, {}
        for rung in sorted({*self.legend.values(), space.steps}):
            arrivals = sorted(
                (history.seconds(trial.steps[min(rung, trial.step) - 1].time), score)
                for trial in self._ranked
                if trial.reached(rung) and (score := trial.score_at(rung)) is not None
            )
            records = arrivals[:1]
            for arrival in arrivals:
                if space.loss(arrival[1]) < space.loss(records[-1][1]):
                    records.append(arrival)
            lines[rung] = records
        if not (scores := [score for records in lines.values() for _, score in records]):
            return None
        end = history.seconds(history.updated)
        unit, seconds = (
            ("hours", 3600) if end > 10800 else ("minutes", 60) if end > 300 else ("seconds", 1)
        )
        x, y = for_numbers(unit, [0, end / seconds]), for_scores(space.metric, scores, space.mode)
        marks = []
        for rung, records in lines.items():
            until = [time for time, _ in records[1:]] + [end]
            points = [
                (x.place(time / seconds), y.place(score))
                for (since, score), then in zip(records, until, strict=False)
                for time in (since, then)
            ]
            marks.append(Mark(points, self._shade_at(rung), note=f"best at step {rung}"))
        return Chart(x, y, marks)

    def curves(self) -> Chart | None:
        if not self._shown:
            return None
        space, curves = self._space, {trial: list(_thinned(trial)) for trial in self._shown}
        x = for_numbers("step", [1, space.steps])
        x = x._replace(ticks=[(x.place(rung), str(rung)) for rung in self.legend.values()])
        scores = [score for curve in curves.values() for _, score in (curve[0], curve[-1])]
        scores += [score for curve in curves.values() for _, score in curve[:: len(curve) // 4 + 1]]
        scores.append(min((s for c in curves.values() for _, s in c), key=space.loss))
        y = for_scores(space.metric, scores, space.mode)
        marks = [
            self._mark(trial, [(x.place(step), y.place(score)) for step, score in curve])
            for trial, curve in curves.items()
        ]
        return Chart(x, y, marks, [x.place(rung) for rung in space.rungs[:-1][:50]])

    def settings(self) -> dict[int, list[Chart]]:
        """By rung, each setting against the score there."""
        charts = {}
        for rung in sorted({*self.legend.values(), self._space.steps}):
            reached = ((t, t.score_at(rung)) for t in self._shown if t.reached(rung))
            scores = {trial: score for trial, score in reached if score is not None}
            if len(scores) < 2 or not self._space.search:
                continue
            y = for_scores(self._space.metric, [*scores.values()], self._space.mode)
            charts[rung] = [
                Chart(x := for_setting(name, dimension), y, [
                    self._mark(trial, [(x.place(trial.settings[name]), y.place(score))], rung)
                    for trial, score in scores.items()
                    if name in trial.settings
                ])
                for name, dimension in self._space.search.items()
            ]  # fmt: skip
        return charts

    def parallel(self) -> tuple[list[Axis], list[Mark]] | None:
        """The last axis is the rank, as scores from different rungs do not compare."""
        if len(self._shown) < 2 or not self._space.search:
            return None
        axes = [for_setting(name, dimension) for name, dimension in self._space.search.items()]
        rank = for_numbers("rank", [1, len(self._ranked)], log=True)
        ticks = [(1 - at, label) for at, label in rank.ticks if "." not in label]
        ranks = {trial: 1 - rank.place(place) for place, trial in enumerate(self._ranked, 1)}
        marks = [
            self._mark(trial, [
                *(
                    (index / len(axes), axis.place(trial.settings[axis.label]))
                    for index, axis in enumerate(axes)
                    if axis.label in trial.settings
                ),
                (1, ranks[trial]),
            ])
            for trial in self._shown
        ]  # fmt: skip
        return [*axes, rank._replace(ticks=ticks)], marks

    def tradeoff(self) -> Chart | None:
        """The finished trials, with a line along their Pareto front."""
        space, trials = self._space, self._history.trials
        points = {
            t.number: (space.loss(t.mean), t.cost)
            for t in self._ranked
            if t.state == "finished" and t.mean is not None and t.cost is not None
        }
        if not points:
            return None
        shown = {n: (space.priced(cost), space.loss(loss)) for n, (loss, cost) in points.items()}
        x = for_numbers(str(space.tradeoff), (cost for cost, _ in shown.values()))
        y = for_numbers(space.metric, (score for _, score in shown.values()))
        places = {n: (x.place(cost), y.place(score)) for n, (cost, score) in shown.items()}
        front = pareto(points)
        dots = [self._mark(trials[n], [places[n]]) for n in {*front, *[*places][:_OTHERS]}]
        dots = [dot if dot.trial in front else dot._replace(shade="s0") for dot in dots]
        return Chart(x, y, [Mark([places[n] for n in front], "front"), *dots])

    def _mark(self, trial: Trial, points: list[tuple[float, float]], rung: int = 0) -> Mark:
        step = min(rung or trial.step, trial.step)
        shade = self._shade_at(self._space.steps if trial.state == "finished" else trial.step)
        note = f"trial {trial.number} ({trial.state}): {brief(trial.score_at(step))} at step {step}"
        return Mark(points, "winner" if trial is self._ranked[0] else shade, trial.number, note)

    def _shade_at(self, step: int) -> str:
        rungs = self._space.rungs
        share = max(bisect.bisect(rungs, step) - 1, 0) / (len(rungs) - 1) if rungs[1:] else 1
        return f"s{math.floor(share * (_COLOURS - 1))}"


def _thinned(trial: Trial) -> Iterator[tuple[int, float]]:
    """Its last step, and others that lie evenly on a logarithmic axis."""
    shares = (index / _MOST_POINTS for index in range(_MOST_POINTS + 1))
    for step in sorted({round(trial.step**share) for share in shares}):
        if (score := trial.scores[step - 1]) is not None:
            yield step, score
