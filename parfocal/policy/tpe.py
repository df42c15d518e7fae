"""Candidates from the density that HyperOpt's TPE (Bergstra et al., 2011) gives the best trials.

`hyperopt.tpe.suggest` builds a graph of calls for every draw, which takes far longer than making
them.
"""

import numpy as np
from hyperopt import tpe

from parfocal.dimensions import Dimension
from parfocal.policy.cube import folded


def propose(
    dimension: Dimension, good: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Points of [0, 1] that are likely among the `good` ones. Some lie anywhere."""
    good = good[~np.isnan(good)]
    if not dimension.is_ordered:
        return rng.permuted(np.append(np.resize(good, count // 2), rng.random(count - count // 2)))

    _, means, sigmas = tpe.adaptive_parzen_normal(good, 1, prior_mu=0.5, prior_sigma=1, LF=0)
    kernels = rng.integers(len(means), size=count)
    return folded(means[kernels] + sigmas[kernels] * rng.standard_normal(count))
