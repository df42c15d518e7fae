import pytest

from parfocal.dimensions import Dimension
from parfocal.report.advice import advice
from tests.simulation import Simulation, space


def advised(plan, curve):
    return " ".join(advice(Simulation(plan, curve).run()))


def test_a_sound_search_gets_none():
    assert not advised(space(trials=60), lambda s, step: abs(s["x"] - 0.4) + 1 / step)


@pytest.mark.parametrize(("sign", "words"), [(1, "may lie below 0"), (-1, "may lie above 1")])
def test_a_winner_at_an_edge_is_told_which_way_to_go(sign, words):
    assert words in advised(space(), lambda s, _: sign * s["x"])


def test_a_grid_has_edges_and_a_list_of_names_has_none():
    search = {"n": Dimension("grid", [1, 2, 4]), "act": Dimension("grid", ["a", "b", "c"])}
    text = advised(space(search=search, trials=9), lambda s, _: ord(s["act"]) - s["n"])
    assert "winner's n, 4, is at the high edge" in text
    assert "winner's act" not in text


def test_a_misleading_rung_is_named_with_the_grace_that_skips_it():
    def crossing(settings, step):
        return abs(settings["x"] - 0.5) * (1 if step > 1 else -1)

    text = advised(space(trials=60), crossing)
    assert "Step 1 ranked trials badly" in text
    assert "--grace 3" in text
