"""Which lost workers count against their trials."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from parfocal.driver import Driver
from parfocal.history import History
from parfocal.records import Opened, Saved
from parfocal.stint import Site
from parfocal.storage import Disk
from tests.simulation import space


@pytest.fixture
def clock():
    return SimpleNamespace(now=1.0)


@pytest.fixture
def driver(clock):
    history = History([Opened("id", space(step_timeout=10, pauses=False), "", time=0)])
    journal = SimpleNamespace(write=lambda *_: None, discard=str, fault=None)
    return Driver(history, journal, Site(out=Disk(Path("absent"))), clock=lambda: clock.now)


def test_suspension_does_not_count_towards_timeout(driver, clock):
    driver.report(task := driver.next_stint(), [])
    overdue = []
    for seconds in [1] * 6 + [8 * 3600] + [1] * 5:
        clock.now += seconds
        overdue.append(driver.overdue())
    assert overdue[:-1] == [[]] * 11
    clock.now += 1
    assert driver.overdue() == [task]


@pytest.mark.parametrize(("node_died", "expected_state"), [(True, "paused"), (False, "failed")])
def test_node_death_does_not_count_as_crash(driver, node_died, expected_state):
    for _ in range(3):
        driver.report(task := driver.next_stint(), [])
        driver.lost(task, "cause", node_died=node_died)
    assert driver.history.trials[0].state == expected_state


def test_saving_same_step_again_does_not_reset_crash_count(driver):
    for _ in range(3):
        driver.report(task := driver.next_stint(), [Saved(0, 1)])
        driver.lost(task, "cause")
    assert driver.history.trials[0].state == "failed"


def test_workers_that_never_start_stop_search_and_trial_resumes(driver):
    while not driver.over:
        driver.lost(driver.next_stint(), "segmentation fault")
    driver.record(closed := driver.closing())
    assert "5 workers died before their trials began" in closed.reason
    driver.history.apply(driver.history.runs[0])
    assert [trial.state for trial in driver.history.trials] == ["paused"]
