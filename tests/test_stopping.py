from pathlib import Path

import pytest

import parfocal
from tests.simulation import Simulation, space

DRAWN = "[search]\nx = { uniform = [0, 1] }\n"


@pytest.mark.usefixtures("in_process")
def test_the_trial_that_reaches_the_target_ends_the_search_and_is_exported(write_space):
    path = write_space(DRAWN + "[stop]\ntarget = 0.22", trials=200)
    results = parfocal.run(path)
    best = results.best
    assert (results.state, best.state, best.steps) == ("finished", "finished", 5)
    assert results.reason == f"Trial {best.trial} reached the target at step 5."
    assert len(results.trials) < 30
    assert Path("runs/toy/best/model.txt").read_text() == f"{best.config['x']} 5"
    assert parfocal.run(path).table() == results.table()


@pytest.mark.parametrize("workers", [1, 30])
def test_a_plateau_stops_the_draws_and_the_best_are_still_finished(workers):
    plan = space(trials=None, plateau=10, tolerance=0.01)
    history = Simulation(plan, workers=workers).run()
    assert 10 < len(history.trials) < 150
    assert (history.best().state, history.state) == ("finished", "finished")
    assert history.best().settings["x"] < 0.05


def test_small_gains_add_up_and_keep_a_search_going():
    def outcome(gain):
        scores = iter(range(10**6))
        plan = space(trials=60, steps=1, plateau=10, tolerance=1)
        return len(Simulation(plan, lambda *_: -gain * next(scores)).run().trials)

    assert (outcome(0.2), outcome(0.05)) == (60, 11)
