"""The parametric lens for some frames: an average of distortion models, by held-out error.

With a dozen frames, cross-validation cannot tell the best few models apart, and the one that it
picks often does badly at the rim. Their average does not.

The tangential and thin-prism terms together reproduce a rotation of the camera frame, to second
order, with a shift of the principal point. That is a gauge freedom: the corners hardly determine
it. So only *axis models*, which have tangential terms or a sensor tilt, fit the principal point.
The models with further decentring terms keep the tilt of their axis model, and its principal point
to within one standard deviation.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from trainables.geometry import nearest_rotation, off_axis
from trainables.lens import poses
from trainables.lens.bundle import (
    Bundle,
    Linearization,
    adjust,
    build_parameter_basis,
    cross_validate,
    minimize,
)
from trainables.lens.constraints import UNCONSTRAINED, Constraints
from trainables.lens.covariance import estimate_std
from trainables.lens.frames import Frames
from trainables.lens.parametric import (
    DECENTRING,
    INTRINSICS,
    PARAMETERS,
    PRINCIPAL_POINT,
    RADIAL,
    SENSOR_TILT,
)
from trainables.lens.start import check_focal, starts

_RADIAL_MODELS = (("k2",), ("k2", "k4"), ("k2", "k4", "k6"), ("k2", "k4", "k6", "k8"), RADIAL[:6])
_TANGENTIAL = DECENTRING[:2]
_OTHER_DECENTRING = ((), (*DECENTRING[:4], "skew"), (*DECENTRING, "skew"))
_AXIS = (*PRINCIPAL_POINT, *SENSOR_TILT)
_MAX_AXIS_COST_RATIO = 0.7
"""An axis model with a sensor tilt must lower the held-out cost to this fraction. On a bent board
it can save 15%, and move the principal point by tens of pixels."""
_NOISE_FLOOR_PIXELS = 0.05
"""Added in quadrature to both errors in that comparison."""
_MAX_RELEASED_COST_RATIO = 0.98
MAX_AXIS_SHIFT = 0.003
"""Far off axis, as in a fisheye, decentring no longer imitates a rotation. So a model may refine
the principal point by this fraction of the image's diagonal, if that lowers its held-out cost."""
_FOLDS = 12
_PRICE = 0.01
"""The share of the held-out cost that each parameter has to save."""
_TEMPERATURE = 0.07
"""A model whose held-out cost is higher by this share weighs 1/e as much."""
_SURE = 3  # Standard errors.
_FAR = 1.5  # Times the angle of the outermost corner.
_WILD = 0.03  # Of the image's diagonal.
_BLACK = math.radians(80)  # Further out, a fisheye may have no picture to agree on.


@dataclass(frozen=True)
class _Model:
    free: tuple[str, ...]
    axis_free: tuple[str, ...]
    """The unknowns of the axis model from which this one was derived."""
    bundle: Bundle
    held_out_cost: float

    @cached_property
    def principal_point_std(self) -> float:
        """The RMS error in pixels of a principal point that is `free`."""
        frames = self.bundle.frames
        std = estimate_std(Linearization(self.bundle, self.free).folds(len(frames)), frames)
        return float(std[[self.free.index(name) for name in PRINCIPAL_POINT]].norm())

    @property
    def log_weight(self) -> float:
        # The axis counts even where it is kept: it was fitted to the same frames.
        unknown_count = len({*self.free, *(name for name in self.axis_free if name in _AXIS)})
        return -(math.log(self.held_out_cost) + _PRICE * unknown_count) / _TEMPERATURE


@lru_cache(maxsize=2)  # Every trial of a search fits the same nominal and corrected board.
def fit_parametric(frames: Frames, constraints: Constraints = UNCONSTRAINED) -> Bundle:
    models = _contenders(frames, constraints)
    bundles = [adjust(replace(m.bundle, frames=frames), m.free, iterations=2) for m in models]
    bundle = _average(bundles, _log_weights(models).softmax(0).to(frames.pixels), constraints)
    check_focal(bundle)
    return bundle


def leading_parameters(frames: Frames, constraints: Constraints = UNCONSTRAINED) -> tuple[str, ...]:
    """The parameters of the model that weighs most in the average."""
    return _contenders(frames, constraints)[0].free


def get_axis_parameters(frames: Frames, constraints: Constraints) -> tuple[str, ...]:
    """Return the unknowns of the axis model from which the leading model was derived."""
    return _contenders(frames, constraints)[0].axis_free


@lru_cache(maxsize=2)
def _contenders(frames: Frames, constraints: Constraints) -> list[_Model]:
    """The models that have any weight, best first."""
    models = _fit_axis_models(frames, constraints)
    models += [
        _fit_decentring(model, constraints.restrict_free(decentring))
        for model in models
        for decentring in _OTHER_DECENTRING
    ]
    models.sort(key=lambda model: -model.log_weight)
    models = _steady([model for model in models if model.log_weight > models[0].log_weight - 3])
    return _not_outdone(models, frames)


def _fit_axis_models(frames: Frames, constraints: Constraints) -> list[_Model]:
    """Return one model per radial profile, with tangential terms unless the sensor is tilted."""
    bundles = [
        replace(b, lens=b.lens.with_parameters(constraints.project_parameters(b.parameters)))
        for b in starts(frames)
    ]

    def fit_best_family(terms: tuple[str, ...]) -> list[_Model]:
        families = [_radial_models(bundle, terms, constraints) for bundle in bundles]
        return max(families, key=lambda family: float(_log_weights(family).logsumexp(0)))

    models = fit_best_family(_TANGENTIAL)
    best = max(models, key=lambda model: model.log_weight)
    tilted = _fit(best.bundle, best.free[: -len(_TANGENTIAL)] + SENSOR_TILT)
    if not _is_clearly_better([tilted], models):
        return models
    models = fit_best_family(SENSOR_TILT)
    decentred = [_fit(model.bundle, model.free + _TANGENTIAL) for model in models]
    return decentred if _is_clearly_better(decentred, models) else models


def _is_clearly_better(candidates: list[_Model], models: list[_Model]) -> bool:
    floor = int(models[0].bundle.frames.seen.sum()) * _NOISE_FLOOR_PIXELS**2
    new, old = (min(m.held_out_cost for m in group) + floor for group in (candidates, models))
    return new < _MAX_AXIS_COST_RATIO * old


def _fit_decentring(axis_model: _Model, decentring: tuple[str, ...]) -> _Model:
    """Return `axis_model` refitted with the `decentring` terms in place of its own."""
    free = tuple(name for name in axis_model.free if name not in _TANGENTIAL)
    if not decentring:
        return replace(_fit(axis_model.bundle, free), axis_free=axis_model.free)
    axis = tuple(name for name in free if name in _AXIS)
    free = tuple(name for name in free if name not in _AXIS) + decentring
    model = _fit(axis_model.bundle, free, _AXIS)
    folds = Linearization(model.bundle, free + axis).folds(_FOLDS)
    released_cost = float(cross_validate(folds).sum())
    if axis == PRINCIPAL_POINT:
        max_shift = axis_model.principal_point_std
        if released_cost < _MAX_RELEASED_COST_RATIO * model.held_out_cost:
            max_shift = max(max_shift, MAX_AXIS_SHIFT * math.hypot(*model.bundle.frames.size))
        if minimize(folds.sum(0))[-2:].norm() < max_shift:
            released = _fit(model.bundle, free + axis)
            if (released.bundle.parameters - model.bundle.parameters)[2:4].norm() < max_shift:
                return replace(released, axis_free=axis_model.free)
    # The axis was fitted to the held-out frames too, so the cost with it fixed is optimistic.
    return _Model(free, axis_model.free, model.bundle, max(model.held_out_cost, released_cost))


def _not_outdone(models: list[_Model], frames: Frames) -> list[_Model]:
    """Those that no other beats in fold after fold, on all the corners.

    Where noise is most of the cost, a model can be plainly wrong and yet cost only a little more.
    """
    bundle = replace(models[0].bundle, frames=frames)
    folds = Linearization(bundle, PARAMETERS).folds(_FOLDS)
    costs = []
    for model in models:
        # From a change of the model's own unknowns to a change of all the parameters.
        lift = torch.block_diag(torch.ones(1, 1).double(), build_parameter_basis(model.free))
        lift = lift.to(folds)
        lift[1:, 0] = model.bundle.parameters - bundle.parameters
        costs.append(cross_validate(lift.T @ folds @ lift))
    excess = torch.stack(costs) - min(costs, key=lambda cost: float(cost.sum()))
    close = excess.mean(1) <= _SURE * excess.std(1) / len(folds) ** 0.5
    return [model for model, is_close in zip(models, close, strict=True) if is_close]


def _steady(models: list[_Model]) -> list[_Model]:
    """Those that agree far from any corner with the plainest that ties with the first.

    There, a high term can be so wild that even its small share spoils the average.
    """
    tied = [model for model in models if model.log_weight > models[0].log_weight - 1]
    plainest = min(tied, key=lambda model: len(set(model.free) & set(RADIAL))).bundle
    lens, reach = plainest.lens, off_axis(plainest.points).max()
    rays = lens.inverse(lens.plane.grid(9))
    angles = off_axis(rays)
    rays = rays[(angles > _FAR * reach) & (angles < _BLACK)]
    pixels, most = lens.forward(rays), _WILD * math.hypot(*lens.size)
    return [m for m in models if ((m.bundle.lens.forward(rays) - pixels).abs() < most).all()]


def _radial_models(
    bundle: Bundle, terms: tuple[str, ...], constraints: Constraints
) -> list[_Model]:
    models = []
    for radial in _RADIAL_MODELS:
        models.append(_fit(bundle, constraints.restrict_free(INTRINSICS) + radial + terms))
        if len(radial) <= 2:  # High terms cancel each other, so they are no start for other models.
            bundle = models[-1].bundle
    return models


def _fit(bundle: Bundle, free: tuple[str, ...], fixed: tuple[str, ...] = ()) -> _Model:
    """The best lens near this one, with distortion terms that are not `free` or `fixed` at zero."""
    is_kept = build_parameter_basis((*INTRINSICS, *free, *fixed)).any(1)
    parameters = bundle.parameters.where(is_kept.to(bundle.parameters.device), 0)
    bundle = adjust(replace(bundle, lens=bundle.lens.with_parameters(parameters)), free)
    held_out = cross_validate(Linearization(bundle, free).folds(_FOLDS)).sum() + 1e-12
    return _Model(free, free, bundle, float(held_out))


def _log_weights(models: list[_Model]) -> Tensor:
    return torch.tensor([model.log_weight for model in models], dtype=torch.float64)


def _average(bundles: list[Bundle], weights: Tensor, constraints: Constraints) -> Bundle:
    """The weighted mean, or the first bundle where they lie too far apart to have one."""
    first = bundles[0]
    parameters = weights @ torch.stack([bundle.parameters for bundle in bundles])
    parameters = constraints.project_parameters(parameters)  # Undoes the sum's rounding error.
    blend = torch.tensordot(weights, torch.stack([bundle.poses for bundle in bundles]), 1)
    blend[..., :3] = nearest_rotation(blend[..., :3])
    refitted = poses.refine(first.lens.with_parameters(parameters), first.frames, blend)
    mean = first.moved(parameters, refitted)
    return mean if mean and mean.cost <= 1.05 * max(b.cost for b in bundles) else first
