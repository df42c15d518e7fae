import importlib.util

import pytest
import torch

from parfocal.plan import Options, make_plan
from trainables.experiments.comparison import Comparison
from trainables.lens.synlens import Profile

needs_mrcal = pytest.mark.skipif(not importlib.util.find_spec("mrcal"), reason="mrcal is absent")


@pytest.mark.parametrize("method", ["fast", "opencv", pytest.param("mrcal", marks=needs_mrcal)])
def test_each_method_is_far_below_the_noise_of_its_keypoints(method):
    config = Comparison.Config(method=method, noise=5)
    assert 1 < config.for_lens().noise < 2  # Keypoints are some 30 px apart.
    trial = Comparison(config, seed=0, device=torch.device("cpu"), steps=1)
    assert 0.01 < trial.step()["true_rms"] < 0.4


def test_table_1_has_its_grid_and_no_cuts():
    space = make_plan("lens_paper", Options()).space
    assert (len(space.cells), space.rungs, space.fixed["recipe"]) == (15, [50], "paper")


def test_the_survey_has_thirty_lenses_of_lensfun():
    names = make_plan("lens_survey", Options()).space.grid["lens"]
    assert len({Profile.look_up(name).projection for name in names}) > 2 and len(names) >= 30


def test_the_figure_is_a_curve_if_the_noise_varies_and_else_a_histogram():
    trials = [{"method": "fast", "noise": n, "true_rms": e} for n, e in [(1, 1), (1, 4), (3, 5)]]
    (line,) = Comparison.plot_trials(trials).axes[0].lines
    assert line.get_xydata().ravel() == pytest.approx([1, 2, 3, 5])
    assert sum(bar.get_height() for bar in Comparison.plot_trials(trials[:2]).axes[0].patches) == 2
