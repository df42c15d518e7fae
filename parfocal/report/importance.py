"""How much each setting matters to a trial's rank."""

import numpy as np

from parfocal.history import History
from parfocal.policy.cube import snapped, units

_FEWEST_TRIALS, _FIRST, _OTHERS = 10, 80, 80
_SAMPLES = 256


def importance(history: History) -> dict[str, float]:
    """Total Sobol indices of the search's own model, as shares of their sum, the largest first."""
    space = history.space
    judged = [trial for trial in history.drawn if trial.is_judged(space.grace)]
    if len(judged) < _FEWEST_TRIALS or len(space.search) < 2:
        return {}
    from parfocal.policy.merit import merits
    from parfocal.policy.surrogate import Surrogate

    # The first trials cover the space, and later ones crowd where it is good.
    first = 0 if space.grid else _FIRST
    rng = np.random.default_rng(0)
    chosen = [*range(len(judged))[:first], *rng.permutation(range(first, len(judged)))]
    chosen = chosen[: _FIRST + _OTHERS]
    x = units(space.search, [judged[index].settings for index in chosen])
    model = Surrogate(space.search, x, merits(space, judged)[chosen], iterations=20)

    def predicted(points: np.ndarray) -> np.ndarray:
        return model.predict(snapped(space.search, points)).mean

    a, b = rng.random((2, _SAMPLES, len(space.search)))
    at_a, swaps = predicted(a), np.eye(len(space.search), dtype=bool)
    effects = np.array([np.square(predicted(np.where(swap, b, a)) - at_a).mean() for swap in swaps])
    if effects.sum() < 1e-9:
        return {}
    shares = zip(space.search, (effects / effects.sum()).tolist(), strict=True)
    return dict(sorted(shares, key=lambda item: -item[1]))
