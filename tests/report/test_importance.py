import pytest

from parfocal.dimensions import Dimension
from parfocal.report.importance import importance
from tests.simulation import Simulation, space

SEARCH = dict.fromkeys("abc", Dimension("uniform", [0, 1]))


def test_shares_follow_the_variance_of_a_linear_score():
    history = Simulation(space(search=SEARCH, trials=80), lambda s, _: 2 * s["b"] + s["a"]).run()
    assert importance(history) == pytest.approx({"b": 0.8, "a": 0.2, "c": 0}, abs=0.12)


def test_the_level_of_a_rung_is_not_taken_for_an_effect():
    def shares(curve):
        return importance(Simulation(space(search=SEARCH, trials=40), curve).run())

    assert shares(lambda s, step: s["a"] + 64 / step) == shares(lambda s, _: s["a"] + 64)


def test_too_few_trials_or_equal_scores_give_none():
    assert not importance(Simulation(space(search=SEARCH, trials=5), lambda s, _: s["a"]).run())
    assert not importance(Simulation(space(search=SEARCH), lambda *_: 1).run())
