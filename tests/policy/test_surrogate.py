import numpy as np
import pytest
from sklearn.gaussian_process.kernels import Matern

from parfocal.dimensions import Dimension
from parfocal.policy.surrogate import Surrogate

UNIT = dict.fromkeys("abc", Dimension("uniform", [0, 1]))


def test_the_kernel_is_scikit_learns_matern():
    x = np.random.default_rng(0).random((20, 3))
    model = Surrogate(UNIT, x, x[:, 0])
    expected = Matern(model._weights**-0.5, nu=2.5)(x)
    assert model._kernel(model._gaps(x))[0] == pytest.approx(expected)


def test_it_predicts_a_function_of_one_setting_among_three():
    x, elsewhere = np.random.default_rng(0).random((2, 40, 3))
    model = Surrogate(UNIT, x, np.sin(6 * x[:, 1]))
    mean, deviation, _ = model.predict(elsewhere)
    assert np.abs(mean - np.sin(6 * elsewhere[:, 1])).mean() < 0.1
    assert model.predict(x).deviation.mean() < deviation.mean()


def test_neighbours_are_counted_along_the_setting_that_matters():
    x = np.random.default_rng(0).random((40, 3))
    x[:30, 1] /= 20
    points = np.array([[0.5, 0.02, 0.5], [0.5, 0.7, 0.5]])
    in_the_crowd, apart = Surrogate(UNIT, x, np.sin(6 * x[:, 1])).predict(points).neighbours
    assert 30 > in_the_crowd > 5 * apart
