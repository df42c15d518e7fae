from hypothesis import given
from hypothesis import strategies as st

from parfocal.dimensions import Dimension
from parfocal.policy.front import pareto
from parfocal.results import Results
from tests.simulation import Simulation, space


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), unique=True))
def test_the_front_is_what_nothing_dominates(points):
    def beaten(p):
        return any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points)

    assert {points[n] for n in pareto(dict(enumerate(points)))} == {
        p for p in points if not beaten(p)
    }


def test_cuts_spare_the_cheap_and_the_cheapest_tie_is_named():
    losses = {1: 3.0, 2: 1.005, 4: 2.0, 8: 1.0, 16: 1.002, 32: 4.0}
    plan = space(search={"size": Dimension("grid", [*losses])}, trials=6, tradeoff="size")
    results = Results("out", Simulation(plan, lambda s, _: losses[s["size"]]).run())
    size = {trial.trial: trial.config["size"] for trial in results.trials}
    assert [size[n] for n in results.verdict.front] == [8, 2, 1]
    assert size[results.verdict.cheapest] == 2
    assert {t.config["size"] for t in results.trials if t.state == "cut"} >= {4, 32}


def test_draws_fill_the_front():
    search = dict.fromkeys(["size", "x"], Dimension("uniform", [0, 1]))
    plan = space(search=search, trials=80, steps=3, tradeoff="size")
    history = Simulation(plan, lambda s, _: 1 - s["size"] + 3 * abs(s["x"] - 0.5)).run()
    front = [history.trials[n].settings for n in Results("out", history).verdict.front]
    assert {int(3 * s["size"]) for s in front if abs(s["x"] - 0.5) < 0.05} == {0, 1, 2}
