"""The real driver and policy on made-up curves, in made-up time."""

import heapq
import itertools
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

from parfocal.dimensions import Dimension
from parfocal.driver import Driver
from parfocal.history import History
from parfocal.records import Exported, Halted, Opened, Saved, Stepped
from parfocal.space import Space
from parfocal.stint import Site
from parfocal.storage import Disk

X = {"x": Dimension("uniform", [0, 1])}


def space(**fields):
    return Space(**{"metric": "loss", "steps": 27, "trials": 30, "search": X} | fields)


@dataclass
class Simulation:
    space: Space
    curve: object = lambda settings, step: settings["x"] + 1 / step
    workers: int = 1
    budget: float | None = None
    pace: object = lambda settings: 1
    noise: object = lambda stint: 0
    export: object = None
    """Seconds, from the seconds that the trial has trained for."""
    records: list = field(default_factory=list)
    now: float = 0

    def run(self):
        self.records.append(Opened("id", self.space, "", self.budget, time=self.now))
        history = History(self.records)
        journal = SimpleNamespace(
            write=lambda *new: self.records.extend(new), discard=str, fault=None
        )
        site = Site(out=Disk(Path("absent")), exports=bool(self.export))
        driver = Driver(history, journal, site, clock=lambda: self.now)
        due, order = [], itertools.count()

        def await_report(stint, reports):
            seconds, report = next(reports)
            heapq.heappush(due, (self.now + seconds, next(order), stint, reports, report))

        while not driver.over:
            while len(due) < self.workers and (stint := driver.next_stint()):
                await_report(stint, self._reports(stint))
            self.now, _, stint, reports, report = heapq.heappop(due)
            if driver.report(stint, report):
                await_report(stint, reports)
        driver.record(driver.closing())
        return history

    def _reports(self, stint):
        pace, deadline = self.pace(stint.settings), stint.deadline
        again = pace * (stint.recorded - stint.checkpoint)
        if stint.export:
            seconds = again + self.export(pace * stint.recorded)
            yield seconds, [Exported(stint.trial, stint.recorded, seconds, stint.rehearsal)]
        for step in itertools.count(stint.recorded + 1):
            score = self.curve(stint.settings, step)
            metrics = {} if score is None else {"loss": score + self.noise(stint)}
            report = [Stepped(stint.trial, step, metrics, pace, time=0)]
            if step in stint.rungs or self.space.on_target(score):
                report += [Saved(stint.trial, step)] * self.space.pauses
            elif self.now + again + 2 * pace > deadline:
                report += [Saved(stint.trial, step), Halted(stint.trial)]
            yield again + pace, report
            again = 0
