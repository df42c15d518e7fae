"""How the driver scales: with the number of trials on real Ray, and with simulated workers.

Both use the free trainable under the default policy, with two drawn settings and 27 steps.
"""

import heapq
import itertools
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import psutil
from playwright.sync_api import sync_playwright

import parfocal
from benchmarks.free import Free, drawn_space
from benchmarks.measure import measure
from parfocal import checkpoints, journal
from parfocal.driver import Driver
from parfocal.plan import Options, make_plan
from parfocal.records import Opened, Record, Saved, Stepped
from parfocal.stint import Site, Stint
from parfocal.storage import Disk

_SPACE = drawn_space("Talkative")
_NO_MLFLOW = "http://127.0.0.1:9"  # It has a process of its own, which would only take a core.
_SIMULATED_SECONDS = 30


def real_trials(trials: int) -> float:
    """Prints the cost of a report as the search grows. Returns Ray's part of the main thread's."""
    marks: dict[int, np.ndarray] = {}
    reports, own = 0, 0.0

    def timed(method: Any) -> Any:
        def call(driver: Driver, *arguments: Any) -> Any:
            nonlocal reports, own
            began = time.thread_time()
            result = method(driver, *arguments)
            own += time.thread_time() - began
            reports += bool(arguments and arguments[1])  # Not those that only say "I have begun".
            if (drawn := len(driver.history.trials)) % 50 == 0 and drawn not in marks:
                memory = psutil.Process().memory_info().rss
                marks[drawn] = np.array(
                    [time.process_time(), time.thread_time(), own, reports, memory]
                )
            return result

        return call

    with mock.patch.multiple(
        Driver, report=timed(Driver.report), next_stint=timed(Driver.next_stint)
    ):
        parfocal.run("free.toml", trials=trials, tracking=_NO_MLFLOW)
    for size in (100, 1000, trials):
        spent = marks[size] - marks[size // 2]
        whole, each, ours = spent[:3] / spent[3]
        print(
            f"up to {size:,} trials: a report takes {1000 * each:.2f} ms of the driver's main "
            f"thread, {1000 * ours:.2f} outside Ray, and {1000 * whole:.2f} with Ray's threads; "
            f"{marks[size][-1] / 2**20:.0f} MiB"
        )
    again = "run", "free.toml", "--trials", trials, "--tracking", _NO_MLFLOW
    for command in (again, ("show", "runs/free"), ("report", "runs/free")):
        cost = measure(sys.executable, "-m", "parfocal", *command, folder=Path.cwd())
        print(f"{command[0]} at {trials:,} trials: {cost.wall:.1f} s", flush=True)
    print(f"The report opens in {opening_seconds(Path('runs/free/report.html')):.2f} s")
    return each - ours


def opening_seconds(report: Path) -> float:
    """Until Chromium has painted it."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        began = time.perf_counter()
        page.goto(report.resolve().as_uri())
        page.screenshot()
        return time.perf_counter() - began


def busy_share(workers: int, ray_seconds: float) -> float:
    """The real driver and journal serve simulated workers, one report at a time.

    A step takes one simulated second. The driver's time is measured, with `ray_seconds` added for
    each report.
    """
    plan = make_plan("free.toml", Options(trials=10**6))
    with closing(journal.open_writer(out := Disk(Path(f"simulated-{workers}")))) as writer:
        writer.write(opened := Opened("id", plan.space, ""))
        writer.past.apply(opened)
        driver, order = Driver(writer.past, writer, Site(out=out)), itertools.count()
        due: list[Any] = [(w / workers, next(order), None, None) for w in range(workers)]
        now, steps = 0.0, 0
        while now < _SIMULATED_SECONDS + 5:
            ready, _, stint, reports = heapq.heappop(due)
            report = next(reports) if stint else []
            began = time.perf_counter()
            if not (stint and driver.report(stint, report)):
                stint = driver.next_stint()
                reports = _reports(stint) if stint else None
            now = max(now, ready) + time.perf_counter() - began + ray_seconds
            heapq.heappush(due, (now + 1, next(order), stint, reports))
            steps += now > 5
    return steps / workers / _SIMULATED_SECONDS


def _reports(stint: Stint) -> Iterator[list[Record]]:
    model = Free(Free.Config(**stint.settings))
    model.load_state_dict({"step": stint.recorded})
    for step in itertools.count(stint.recorded + 1):
        saved = [Saved(stint.trial, step)] if step in stint.rungs else []
        if saved:
            with stint.site.out.writing(checkpoints.name(stint.trial, step)) as file:
                file.write_text("For the driver to delete.")
        yield [Stepped(stint.trial, step, model.step(), 1), *saved]


def main() -> None:
    sys.path.insert(0, str(Path.cwd()))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("free.toml").write_text(_SPACE)
        ray_seconds = real_trials(int(sys.argv[1]) if sys.argv[1:] else 10_000)
        for workers in (128, 256, 512, 1024):
            print(f"{workers} workers: busy {busy_share(workers, ray_seconds):.0%} of the time")


if __name__ == "__main__":
    main()
