from itertools import starmap

import pytest

from parfocal.history import History
from parfocal.policy.packing import gpu_share
from parfocal.records import Opened, Sized
from tests.simulation import space


@pytest.mark.parametrize(
    ("measured", "first", "new"),
    [
        ([], 1, 1),
        ([0.01], 1 / 16, 1 / 16),
        ([0.2, 0.1], 1 / 4, 1 / 4),
        ([0.6] + [0.1] * 12, 1, 1 / 8),
        ([1.4], 1, 1),
    ],
)
def test_a_trial_gets_what_most_have_needed_or_its_own_need(measured, first, new):
    history = History([Opened("id", space(), ""), *starmap(Sized, enumerate(measured))])
    assert (gpu_share(history, 0), gpu_share(history, 99)) == (first, new)
