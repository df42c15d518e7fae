"""A linear model with terms that all frames share and terms that each has of its own.

Each group of terms has a Gaussian prior whose variance maximises the evidence (MacKay, 1992), so a
group that the data do not need vanishes. Far-off values are weighted down.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

_ROUNDS, _ITERATIONS = 3, 30
_FIRST_VARIANCE, _LEAST_VARIANCE = 0.1, 1e-12
_OUTLYING = 5
"""So many median errors halve a value's weight."""


class Terms(NamedTuple):
    columns: Tensor
    """(frames, n, k)."""
    alike: Tensor
    """(k, k) 1 where two terms are of one group."""

    @staticmethod
    def of(groups: Sequence[Tensor]) -> "Terms":
        blocks = (group.new_ones(group.shape[-1], group.shape[-1]) for group in groups)
        return Terms(torch.cat(list(groups), -1), torch.block_diag(*blocks))

    def variances(self, prior: Tensor, weights: Tensor, covariance: Tensor) -> Tensor:
        """A better (k,) `prior`, from the posterior of (..., k) weights."""
        determined = 1 - covariance.diagonal(dim1=-2, dim2=-1) / prior
        size, count = (
            x.reshape(-1, len(prior)).sum(0) @ self.alike for x in (weights**2, determined)
        )
        return (size / count.clamp(min=1e-9)).clamp(min=_LEAST_VARIANCE)


class Mixed(NamedTuple):
    shared: Tensor
    """(k,) weights."""
    covariance: Tensor
    """(k, k) of those."""
    own: Tensor
    """(frames, j) weights."""


def fit_mixed(values: Tensor, given: Tensor, shared: Terms, own: Terms) -> Mixed:
    """Fit those of the (frames, n) values that are `given`."""
    design, j = torch.cat([own.columns, shared.columns], -1), len(own.alike)
    own_prior, prior = (values.new_full((len(t.alike),), _FIRST_VARIANCE) for t in (own, shared))
    weight = given / 0.01**2
    for _ in range(_ROUNDS):
        weighted = design.mT * weight[:, None]
        normal, pull = weighted @ design, weighted @ values[..., None]
        for _ in range(_ITERATIONS):
            # Each frame's own terms are eliminated by Schur complement.
            inverse = (normal[:, :j, :j] + own_prior.reciprocal().diag()).inverse()
            follow = inverse @ normal[:, :j, j:]
            reduced = (normal[:, j:, j:] - normal[:, j:, :j] @ follow).sum(0)
            covariance = (reduced + prior.reciprocal().diag()).inverse()
            common = covariance @ (pull[:, j:] - follow.mT @ pull[:, :j]).sum(0)
            each = inverse @ pull[:, :j] - follow @ common
            own_covariance = inverse + follow @ covariance @ follow.mT
            own_prior = own.variances(own_prior, each[..., 0], own_covariance)
            prior = shared.variances(prior, common[:, 0], covariance)
        miss = values - (own.columns @ each + shared.columns @ common)[..., 0]
        usual = miss[given].abs().median().clamp(min=1e-4)
        weight = given / (1 + (miss / (_OUTLYING * usual)) ** 2) / (1.5 * usual) ** 2
    return Mixed(common[:, 0], covariance, each[..., 0])
