import pytest

from parfocal.records import Exported, Started
from tests.simulation import Simulation, space

EXPORTS = {"none": None, "fixed": lambda trained: 20, "refit": lambda trained: 1.3 * trained}
PACES = {"even": lambda settings: 1, "best is slowest": lambda settings: 2.5 - 2 * settings["x"]}


@pytest.mark.parametrize("workers", [1, 2, 8])
@pytest.mark.parametrize("pace", PACES)
@pytest.mark.parametrize("export", EXPORTS)
def test_finals_and_export_fit_into_the_budget(workers, pace, export):
    budget = 450
    plan = space(trials=None)
    simulation = Simulation(plan, workers=workers, budget=budget, pace=lambda s: 2 * PACES[pace](s))
    simulation.export = EXPORTS[export]
    history = simulation.run()
    assert 0.7 * budget < simulation.now < 1.1 * budget
    assert history.best().state == "finished"
    assert len(history.trials) > 5
    assert export == "none" or history.exported.trial == history.best().number


def tight(workers, export, seed=1):
    """The best trials take 230 s of the 400, and the worst 90 s."""
    plan = space(steps=18, grace=2, trials=None, seed=seed)
    return Simulation(
        plan, workers=workers, budget=400, pace=lambda s: 13 - 8 * s["x"], export=export
    )


def test_a_slow_export_that_does_not_grow_leaves_time_for_the_best_trial():
    history = tight(2, export=lambda trained: 23).run()
    assert history.best().state == "finished"
    assert history.best().settings["x"] == min(t.settings["x"] for t in history.trials[:4])


def test_a_free_worker_takes_short_work_while_a_second_export_is_timed():
    simulation = tight(2, export=lambda trained: 23, seed=2)
    simulation.run()
    records = simulation.records
    _, second, *_ = (i for i, record in enumerate(records) if isinstance(record, Exported))
    starts = {(r.trial, r.until) for r in records[:second] if isinstance(r, Started)}
    assert {n for n, until in starts if until == 18} <= {n for n, until in starts if until == 6}


@pytest.mark.parametrize("workers", [1, 2, 8])
def test_trials_that_began_before_a_refit_was_timed_keep_to_the_budget(workers):
    for seed in range(5):
        simulation = tight(workers, EXPORTS["refit"], seed)
        simulation.run()
        assert simulation.now < 1.05 * simulation.budget


def test_a_budget_that_is_too_short_for_any_trial_still_gives_a_winner():
    simulation = Simulation(space(steps=1000, trials=500), workers=2, budget=100)
    simulation.export = lambda trained: 5
    history = simulation.run()
    assert simulation.now < 110
    assert len(history.trials) > 5
    assert (history.best().state, history.best().step > 30) == ("cut", True)
    assert history.exported.step == history.best().step
    assert "within the budget" in history.reason


def test_a_large_budget_changes_nothing():
    def steps(budget):
        return [trial.step for trial in Simulation(space(), budget=budget).run().trials]

    assert steps(10_000) == steps(None)
