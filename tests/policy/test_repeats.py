import math
import random
import statistics

import pytest
from scipy import stats

from parfocal.dimensions import Dimension
from parfocal.history import History
from parfocal.results import Results
from tests.simulation import Simulation, space

GRID = {"x": Dimension("grid", [0.0, 0.1, 0.2, 5.0, 6.0])}


def gaussian(stint):
    return random.Random(f"{stint.settings} {stint.seed}").gauss(0, 0.05)


def test_only_the_finalists_are_repeated_and_their_means_decide():
    def lucky(stint):  # The second best wins under the first seed.
        return -0.2 * (stint.settings["x"] == 0.1 and stint.seed == 0)

    history = Simulation(space(search=GRID, trials=5, seeds=3), noise=lucky, workers=2).run()
    repeats = [(t.settings["x"], t.seed, t.state) for t in history.trials[5:]]
    assert sorted(repeats) == [(x, seed, "finished") for x in (0, 0.1, 0.2) for seed in (1, 2)]
    results = Results("out", history)
    assert [trial.config["x"] for trial in results.ranking[:3]] == [0, 0.1, 0.2]
    assert results.ranking[1].value == pytest.approx(0.1 + 1 / 27 - 0.2 / 3)


@pytest.mark.parametrize("seed", range(6))
def test_ties_are_those_that_scipy_cannot_tell_from_the_winner(seed):
    plan = space(search=GRID, trials=5, seeds=3, seed=3 * seed)
    results = Results("out", Simulation(plan, noise=gaussian).run())
    best, *others = results.ranking[:3]
    noise = math.sqrt(statistics.mean(statistics.variance(t.seeds) for t in (best, *others)))
    limit = stats.t.ppf(0.975, 6) * noise * math.sqrt(2 / 3)
    assert results.verdict.noise == pytest.approx(noise)
    assert results.verdict.ties == [t.trial for t in others if t.value - best.value <= limit]


def test_settings_that_diverge_under_another_seed_do_not_win():
    def fragile(stint):
        return math.nan if stint.settings["x"] == 0 and stint.seed == 2 else 0

    history = Simulation(space(search=GRID, trials=5, seeds=3), noise=fragile).run()
    assert history.best().settings["x"] == 0.1


def test_a_budget_leaves_room_for_the_repeats():
    simulation = Simulation(space(trials=None, seeds=3), workers=2, budget=600, noise=gaussian)
    history = simulation.run()
    assert 450 < simulation.now <= 600
    assert len(history.best().seed_scores) == 3


def test_repeats_cut_after_any_record_end_as_unbroken_ones():
    def outcome(history):
        return [(t.settings, t.seed, t.state, t.scores) for t in history.trials]

    whole = Simulation(space(trials=5, steps=3, seeds=2), noise=gaussian)
    whole.run()
    for cut in range(len(whole.records)):
        resumed = Simulation(whole.space, noise=gaussian, records=whole.records[:cut]).run()
        assert outcome(resumed) == outcome(History(whole.records))
