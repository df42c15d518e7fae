import math
import statistics
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from parfocal.dimensions import Dimension
from tests.simulation import Simulation, space


def settings_of(curve=lambda settings, step: 0.0, **fields):
    return [trial.settings for trial in Simulation(space(steps=1, **fields), curve).run().trials]


@given(st.floats(0, 1), st.sampled_from(["uniform", "loguniform", "int", "logint", "choice"]))
def test_a_value_stays_in_its_range_and_survives_the_round_trip(unit, kind):
    dimension = Dimension(kind, [3, 700])
    value = dimension.from_unit(unit)
    assert 3 <= value <= 700
    assert math.isclose(dimension.from_unit(dimension.to_unit(value)), value)


def test_both_ends_of_an_integer_range_are_as_likely_as_the_middle():
    drawn = Counter(Dimension("int", [1, 4]).from_unit((i + 0.5) / 400) for i in range(400))
    assert drawn == {1: 100, 2: 100, 3: 100, 4: 100}


def test_grid_cells_take_turns_and_each_tries_the_prior_first():
    search = {"x": Dimension("uniform", [0, 1], 0.25), "n": Dimension("grid", [1, 2, 3])}
    settings = settings_of(search=search, trials=7)
    assert [s["n"] for s in settings] == [1, 2, 3, 1, 2, 3, 1]
    assert [s["x"] == 0.25 for s in settings] == [True] * 3 + [False] * 4


def test_the_seed_decides_the_draws():
    assert settings_of(trials=14) == settings_of(trials=14) != settings_of(trials=14, seed=1)


def test_no_settings_repeat_while_others_are_untried():
    search = {"n": Dimension("int", [1, 6]), "name": Dimension("choice", ["a", "b"])}
    assert len({str(s) for s in settings_of(search=search, trials=12)}) == 12


def test_the_model_closes_in_on_the_optimum():
    def curve(settings, step):
        return abs(math.log10(settings["x"]) + 4) + (settings["name"] != "c")

    search = {"x": Dimension("loguniform", [1e-6, 1]), "name": Dimension("choice", [*"abcd"])}
    for seed in range(3):
        drawn = settings_of(curve, search=search, trials=60, seed=seed)
        errors = sorted(curve(settings, 1) for settings in drawn)
        assert errors[0] < 0.02  # At random: 0.2.
        assert errors[9] < 0.3  # At random: 1.2.


def test_a_stepped_range_gives_round_values_equally_often():
    dimension = Dimension("uniform", [0.1, 0.4], step=0.1)
    drawn = Counter(dimension.from_unit((i + 0.5) / 400) for i in range(400))
    assert drawn == {0.1: 100, 0.2: 100, 0.3: 100, 0.4: 100}


def test_log_scaled_integers_fill_each_decade_alike():
    drawn = [Dimension("logint", [10, 1000]).from_unit((i + 0.5) / 400) for i in range(400)]
    assert {type(value) for value in drawn} == {int}
    assert 195 < sum(value < 100 for value in drawn) < 205


def test_a_conditional_setting_is_drawn_only_where_it_applies():
    search = {
        "kind": Dimension("choice", ["adam", "sgd"]),
        "nesterov": Dimension("choice", [False, True], when={"kind": ["sgd"]}),
        "x": Dimension("uniform", [0, 1], when={"nesterov": [True]}),
        "y": Dimension("uniform", [0, 1]),
    }
    settings = settings_of(lambda s, step: s.get("x", 0.5), search=search, trials=50)
    assert {tuple(s) for s in settings} == {("kind", "y"), ("kind", "nesterov", "y"), tuple(search)}
    assert all(("nesterov" in s) == (s["kind"] == "sgd") for s in settings)
    assert all(("x" in s) == s.get("nesterov", False) for s in settings)
    assert min(s.get("x", 1) for s in settings) < 0.03


def test_a_conditional_grid_has_no_cell_twice():
    search = {"a": Dimension("grid", [1, 2]), "b": Dimension("grid", [3, 4], when={"a": [2]})}
    assert space(search=search).cells == [{"a": 1}, {"a": 2, "b": 3}, {"a": 2, "b": 4}]


def test_a_prior_guides_the_early_draws_and_a_wrong_one_is_left_behind():
    search = {"x": Dimension("uniform", [0, 1], 0.9)}
    runs = [settings_of(lambda s, _: abs(s["x"] - 0.2), search=search, seed=n) for n in range(20)]
    assert statistics.mean(s["x"] > 0.6 for run in runs for s in run[1:8]) > 0.55  # At random: 0.4.
    assert all(min(abs(s["x"] - 0.2) for s in run) < 0.02 for run in runs)


def test_later_rungs_correct_what_the_first_suggests():
    def curve(settings, step):  # The first step favours 0.3, and all others 0.45.
        return abs(settings["x"] - (0.3 if step == 1 else 0.45)) + 1000 / step

    bests = [Simulation(space(trials=80, seed=n), curve).run().best() for n in range(5)]
    assert statistics.median(best.settings["x"] for best in bests) > 0.36
