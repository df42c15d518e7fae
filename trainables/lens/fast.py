"""Recipe `fast`: a parametric lens, then Gauss-Newton on the poses and the network's readouts.

The hidden layers keep their seeded values, so they are evaluated only once, at the Chebyshev
nodes. A block is then linear in its readout, and each step solves for one block's in turn.
"""

import copy
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor

from trainables.geometry import nudge
from trainables.lens import chebyshev, poses
from trainables.lens.averaging import fit_parametric
from trainables.lens.bundle import Bundle, Linearization, cross_validate, minimize
from trainables.lens.config import LensConfig
from trainables.lens.constraints import UNCONSTRAINED, Constraints
from trainables.lens.frames import Frames
from trainables.lens.lens import ImagePlane
from trainables.lens.network import LIPSCHITZ, InvertibleResNet

_DEGREE = 26
"""A readout is sought among the directions that move polynomials below this total degree."""
_FOLDS = 5
_LEAST_GAIN = 0.05
"""The share of the held-out cost that a change has to save."""
_EXACT = 1e-6
"""A cost, in square pixels, that is not worth lowering."""
_RIDGES = (1e4, 1e3, 1e2, 1e1, 1, 1e-1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-8)


class FastFit:
    def __init__(
        self,
        config: LensConfig,
        frames: Frames,
        seed: int,
        constraints: Constraints = UNCONSTRAINED,
    ) -> None:
        self._frames, self._constraints = frames, constraints
        self._network = config.network(seed).to(frames.pixels.device).requires_grad_(False)
        self._plane = ImagePlane(frames.size, frames.pixels.device)
        self._modes = [_modes(self._plane.tabulate(b.features)) for b in self._network.blocks]
        self._readouts = [series.new_zeros(series.shape[-1], 2) for _, series in self._modes]
        self._bundle: Bundle | None = None
        self._steps = 0

    @property
    def bundle(self) -> Bundle:
        # Not found until it is needed: a trial that is restored brings its own.
        if self._bundle is None:
            parametric = fit_parametric(self._frames, self._constraints)
            self._bundle = self._with_readouts(parametric, self._readouts)
        return self._bundle

    def anew(self, start: Bundle) -> Self:
        """The same hidden layers with no readouts yet, on another parametric fit."""
        fit = copy.copy(self)
        fit._frames, fit._steps = start.frames, 0
        fit._readouts = [torch.zeros_like(readout) for readout in self._readouts]
        fit._bundle = fit._with_readouts(start, fit._readouts)
        return fit

    def step(self) -> None:
        if self._readouts:
            self._refit(self._steps % len(self._readouts))
        self._steps += 1

    def network(self) -> InvertibleResNet:
        parts = zip(self._network.blocks, self._modes, self._readouts, strict=True)
        for block, (directions, _), readout in parts:
            block.readout.weight.copy_((directions @ readout).T)
        return self._network

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self._steps, "readouts": self._readouts, **self.bundle.state()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._steps = state["steps"]
        self._readouts = [readout.to(self._plane.device) for readout in state["readouts"]]
        self._bundle = Bundle.from_state(state, self._frames)

    def _refit(self, block: int) -> None:
        """Move one readout, and the poses with it, if that helps on held-out frames."""
        bundle = self.bundle
        earlier = replace(bundle.lens, blocks=bundle.lens.blocks[:block])
        inputs = self._plane.from_pixels(earlier.forward(bundle.points))
        basis = self._plane.look_up(self._modes[block][1].float(), inputs) * self._plane.unit
        # The network can mimic the parametric lens, so that stays fixed: else both would drift.
        linear = Linearization(bundle, free=(), basis=basis.double())
        change = _ridge_step(linear, self._readouts[block], float(basis.square().sum(-1).mean()))
        if change is None:
            return
        readouts = list(self._readouts)
        readouts[block] = readouts[block] + change.reshape(2, -1).T
        moved = self._with_readouts(bundle, readouts)
        guesses = nudge(moved.poses, linear.pose_change(change))
        moved = replace(moved, poses=poses.refine(moved.lens, self._frames, guesses, iterations=1))
        if moved.cost < bundle.cost:
            self._bundle, self._readouts = moved, readouts

    def _with_readouts(self, bundle: Bundle, readouts: list[Tensor]) -> Bundle:
        blocks = tuple(series @ r for (_, series), r in zip(self._modes, readouts, strict=True))
        return replace(bundle, lens=replace(bundle.lens, blocks=blocks))


def _modes(features: Tensor) -> tuple[Tensor, Tensor]:
    """Orthonormal (width, k) directions for a readout, and the Chebyshev series that they give."""
    degrees = torch.arange(chebyshev.ORDER, device=features.device)
    directions = torch.linalg.qr(features[degrees[:, None] + degrees < _DEGREE].T).Q
    return directions, features @ directions


def _ridge_step(linear: Linearization, readout: Tensor, scale: float) -> Tensor | None:
    """The change to a (k, 2) readout under the strongest penalty that ties with the best.

    Only penalties that keep the Lipschitz bound are tried. None if no change does as well.
    """
    folds = linear.folds(_FOLDS)
    weights = readout.T.flatten()
    affine = torch.cat([weights[:, None], torch.eye(len(weights)).to(weights)], 1)
    squared_norm = scale * affine.T @ affine
    changes: list[Tensor | None] = [None]
    costs = [folds[:, 0, 0] * (1 - _LEAST_GAIN)]
    for ridge in _RIDGES:
        change = minimize(folds.sum(0) + ridge * squared_norm)
        moved = (weights + change).reshape(2, -1)
        if not (moved.isfinite().all() and torch.linalg.matrix_norm(moved, 2) <= LIPSCHITZ):
            break
        changes.append(change)
        costs.append(cross_validate(folds, ridge * squared_norm))
    return changes[_first_that_ties(torch.stack(costs))]


def _first_that_ties(costs: Tensor) -> int:
    """The first row of (candidates, folds) costs within one standard error of the best row."""
    excess = costs - costs[costs.sum(1).argmin()]
    error = excess.std(1) / costs.shape[1] ** 0.5
    return int((excess.mean(1) <= error + _EXACT).int().argmax())
