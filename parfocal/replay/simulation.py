"""One search on recorded curves, by workers that each take one step in turn."""

import itertools
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from parfocal.driver import Driver
from parfocal.history import History
from parfocal.policy.halving import Job
from parfocal.policy.policy import Policy
from parfocal.records import Drawn, Ended, Opened, Record, Saved, Stepped
from parfocal.replay.bench import Bench
from parfocal.space import Space
from parfocal.stint import Site, Stint
from parfocal.storage import Disk

_NO_JOURNAL: Any = SimpleNamespace(write=lambda *_: None, discard=lambda _: None, fault=None)


class _SnappingPolicy(Policy):
    def __init__(self, history: History, bench: Bench) -> None:
        super().__init__(history)
        self._bench = bench
        self.rows: list[int] = []

    def draw(self, job: Job) -> Drawn:
        drawn = super().draw(job)
        self.rows.append(self._bench.nearest(drawn.settings, self.rows))
        return replace(drawn, settings=self._bench.curves.settings[self.rows[-1]])


def steps_to_target(bench: Bench, space: Space, workers: int) -> int | None:
    """The steps that all workers take until one reports the space's target, if any ever does."""
    history = History([Opened("replay", space, "")])
    policy = _SnappingPolicy(history, bench)
    driver = Driver(history, _NO_JOURNAL, Site(out=Disk(Path())), policy=policy)
    busy: dict[int, tuple[Stint, Iterator[list[Record]]]] = {}

    def employ(worker: int) -> None:
        busy.pop(worker, None)
        if stint := driver.next_stint():
            busy[worker] = stint, _reports(stint, bench.curves.scores[policy.rows[stint.trial]])

    steps = 0
    while not driver.over:
        for worker in range(workers):
            if worker not in busy:
                employ(worker)
                continue
            stint, reports = busy[worker]
            goes_on, steps = driver.report(stint, next(reports)), steps + 1
            if history.on_target:
                return steps
            if not goes_on:
                employ(worker)
    return None


def repeats(bench: Bench, spaces: list[Space], workers: int) -> list[int | None]:
    """`steps_to_target` for each space, on all the cores."""
    share = -(-len(spaces) // (os.process_cpu_count() or 1))
    with ProcessPoolExecutor() as pool:
        search = partial(steps_to_target, bench, workers=workers)
        return list(pool.map(search, spaces, chunksize=share))


def _reports(stint: Stint, scores: list[float | None]) -> Iterator[list[Record]]:
    """One for each step. A trial that has lost its checkpoint pays for its steps again."""
    yield from itertools.repeat([], stint.recorded - stint.checkpoint)
    for step, score in enumerate(scores[stint.recorded :], stint.recorded + 1):
        metrics = {} if score is None else {stint.space.metric: score}
        report: list[Record] = [Stepped(stint.trial, step, metrics)]
        if step in stint.rungs:
            report.append(Saved(stint.trial, step))
        yield [*report, Ended(stint.trial)] if step == len(scores) else report
