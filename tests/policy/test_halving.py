import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from parfocal.dimensions import Dimension
from parfocal.history import History
from parfocal.policy.halving import CONTENDERS
from parfocal.records import Drawn, Stepped
from tests.simulation import Simulation, space


def noisy(settings, step):
    return settings["x"] + math.sin(1000 * settings["x"] * step) / step


@pytest.mark.parametrize(
    ("fields", "rungs"),
    [
        ({"steps": 50}, [1, 3, 9, 27, 50]),
        ({"steps": 16, "grace": 2, "reduction_factor": 2}, [2, 4, 8, 16]),
        ({"steps": 5, "grace": 5}, [5]),
        ({"steps": 4, "reduction_factor": 1.1}, [1, 2, 3, 4]),
    ],
)
def test_rungs_grow_by_the_reduction_factor(fields, rungs):
    assert space(**fields).rungs == rungs


@given(st.integers(1, 40), st.integers(1, 6), st.sampled_from([2, 3, 4]), st.integers(0, 99))
def test_the_best_share_of_every_rung_goes_on(trials, workers, factor, seed):
    plan = space(trials=min(trials, 9) if seed % 4 else trials, reduction_factor=factor, seed=seed)
    history = Simulation(plan, noisy, workers).run()
    assert len(history.trials) == plan.trials
    assert {trial.state for trial in history.trials} <= {"cut", "finished"}
    for rung in plan.rungs[:-1]:
        there = [trial for trial in history.trials if trial.step >= rung]
        there.sort(key=lambda trial: noisy(trial.settings, rung))
        assert all(trial.step > rung for trial in there[: math.ceil(len(there) / factor)])
    assert history.best().state == "finished"


def test_the_best_third_of_the_first_rung_goes_on_before_more_is_drawn():
    simulation = Simulation(space(trials=60))
    simulation.run()
    first, promoted = {}, set()
    for record in simulation.records:
        if isinstance(record, Drawn):
            assert {*sorted(first, key=first.get)[: len(first) // 3]} <= promoted
        elif isinstance(record, Stepped) and record.step == 1:
            first[record.trial] = record.metrics["loss"]
        elif isinstance(record, Stepped):
            promoted.add(record.trial)


def test_a_paused_trial_is_promoted_once_others_have_done_worse():
    simulation = Simulation(space(trials=9, steps=3))
    best = simulation.run().best()
    steps = [(r.trial, r.step) for r in simulation.records if isinstance(r, Stepped)]
    assert steps[:3] == [(0, 1), (1, 1), (2, 1)]
    assert steps[3][1] == 2
    assert steps.count((best.number, 1)) == 1
    assert len(steps) < 9 * 3 * 0.8


def test_a_prior_goes_on_without_rivals_until_one_beats_it():
    def steps(prior, workers):
        plan = space(trials=9, steps=9, search={"x": Dimension("uniform", [0, 1], prior=prior)})
        simulation = Simulation(plan, workers=workers)
        simulation.run()
        return [record.trial for record in simulation.records if isinstance(record, Stepped)]

    assert steps(prior=0.5, workers=1)[:10] == [0] * 9 + [1]
    assert steps(prior=1, workers=2).count(0) == 3


def test_mode_max_promotes_the_highest():
    history = Simulation(space(mode="max", trials=9)).run()
    assert history.best().settings["x"] == max(trial.settings["x"] for trial in history.trials)


def test_later_brackets_start_later_and_take_fewer_trials():
    history = Simulation(space(trials=60, brackets=3)).run()
    counts = Counter(trial.bracket for trial in history.trials)
    assert counts[0] > counts[1] > counts[2] > 0
    for bracket, first in enumerate([1, 3, 9]):
        assert min(t.step for t in history.trials if t.bracket == bracket) == first


def test_the_next_best_is_finished_when_the_best_diverge_late():
    def curve(settings, step):
        return math.nan if step == 20 and settings["x"] < 0.6 else settings["x"]

    history = Simulation(space(trials=9), curve).run()
    sound = [trial.settings["x"] for trial in history.trials if trial.settings["x"] >= 0.6]
    assert (history.best().state, history.best().value) == ("finished", min(sound))
    assert {trial.step for trial in history.trials if trial.state == "diverged"} == {20}


def test_no_trial_is_cut_before_it_has_a_score():
    history = Simulation(space(), lambda s, step: None if step % 5 else s["x"]).run()
    assert min(trial.step for trial in history.trials) == 9


def test_only_the_contenders_of_a_rung_keep_checkpoints():
    history = Simulation(space(trials=60), lambda s, _: s["x"] * 1e6 % 1, workers=3).run()
    waiting = sorted((t for t in history.trials if t.step == 1), key=history.standing)
    assert 0 < sum(bool(trial.checkpoint) for trial in waiting) <= CONTENDERS
    assert history.best().checkpoint == 27


def test_a_search_cut_after_any_record_ends_as_an_unbroken_one():
    def outcome(history):
        return [(trial.settings, trial.state, trial.scores) for trial in history.trials]

    whole = Simulation(space(trials=9, steps=9, brackets=2), noisy)
    whole.run()
    for cut in range(len(whole.records)):
        resumed = Simulation(whole.space, noisy, records=whole.records[:cut]).run()
        assert outcome(resumed) == outcome(History(whole.records))
