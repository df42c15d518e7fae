"""The finished lens, and how good it is."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from trainables.calibration import opencv
from trainables.calibration.board_aspect import compute_aspect_quadratics, scale_board
from trainables.calibration.folds import by_fold, folds, held_out_residuals
from trainables.calibration.shape import Shape, learn_shape
from trainables.lens import poses
from trainables.lens.averaging import get_axis_parameters, leading_parameters
from trainables.lens.bundle import Bundle, Linearization, build_parameter_basis, differentiate
from trainables.lens.constraints import UNCONSTRAINED, Constraints
from trainables.lens.covariance import estimate_std
from trainables.lens.frames import Capture, Frames
from trainables.lens.lens import Lens
from trainables.lens.parametric import INTRINSICS, PRINCIPAL_POINT
from trainables.lens.screening import Screening

_ALWAYS_UNCERTAIN = (*INTRINSICS, "k2", "k4", "k6", "p1", "p2")
"""A term that the frames cannot show is not known to be zero."""


@dataclass(frozen=True, eq=False)
class Assessment:
    bundle: Bundle
    """Its frames hold the board's coordinates as corrected by `board_aspect`."""
    screening: Screening
    shape: Shape | None
    residuals: Tensor
    """(frames, n, 2) with each frame held out, on the board without its learned shape."""
    metrics: dict[str, float]
    opencv_model: str | None
    """The one that did best on the same folds."""
    constraints: Constraints = UNCONSTRAINED
    board_aspect: float = 1.0
    """The printed board's scale along x relative to that along y. 1.0 if it was not fitted."""

    @cached_property
    def intrinsics_std(self) -> dict[str, float]:
        """One standard deviation of fx, fy, cx and cy in pixels. It is 0 for a fixed value."""
        frames = self.bundle.frames
        leading = leading_parameters(frames, self.constraints)
        # Only the axis model determines the principal point; in the other it is a gauge freedom.
        models = (
            get_axis_parameters(frames, self.constraints),
            tuple(name for name in leading if name not in PRINCIPAL_POINT),
        )
        std = torch.stack([self._estimate_parameter_std(free) for free in models]).amax(0)
        return dict(zip(INTRINSICS, std[: len(INTRINSICS)].tolist(), strict=True))

    def _estimate_parameter_std(self, free: tuple[str, ...]) -> Tensor:
        """Return the (len(PARAMETERS),) standard deviations in a fit of `free`."""
        frames = self.bundle.frames
        if self.board_aspect == 1:
            quadratics = Linearization(self.bundle, free).folds(len(frames))
        else:
            quadratics = compute_aspect_quadratics(self.bundle, free)
        std = estimate_std(quadratics, frames)[: len(free)]
        return build_parameter_basis(free).to(std) @ std

    def uncertainty(self, pixels: Tensor) -> Tensor:
        """(..., 2) → (...) pixels by which the corners' noise moves a projection there, RMS.

        A turn of the whole camera is not counted, since a pose makes up for it.
        """
        lens, frames = self.bundle.lens, self.bundle.frames
        always = self.constraints.restrict_free(_ALWAYS_UNCERTAIN)
        free = tuple(dict.fromkeys(leading_parameters(frames, self.constraints) + always))

        def jacobians(pixels: Tensor) -> tuple[Tensor, Tensor]:
            rays = lens.inverse(pixels)
            _, by_point, by_parameter = differentiate(lens, rays)
            by_turn = torch.linalg.cross(rays[..., None, :], by_point)
            return by_turn, by_parameter @ build_parameter_basis(free).to(rays)

        seen = (part.flatten(0, 1) for part in jacobians(frames.pixels[frames.seen]))
        by_turn, by_parameter = jacobians(pixels)
        shift = by_parameter - by_turn @ torch.linalg.lstsq(*seen).solution
        covariance = Linearization(self.bundle, free).quadratic()[1:, 1:].inverse()
        variance = (shift @ covariance * shift).sum((-2, -1)) * frames.rms(self.residuals) ** 2 / 2
        return variance.abs().sqrt()


def assess(
    capture: Capture,
    screening: Screening,
    fit: Bundle,
    refits: list[Bundle],
    *,
    constraints: Constraints = UNCONSTRAINED,
    board_aspect: float = 1.0,
) -> Assessment:
    """From the fit to the frames that were kept, and the same without each fold.

    `fit` and `refits` satisfy `constraints`, and their boards are already scaled by `board_aspect`.
    """
    frames, test = fit.frames, scale_board(capture.test, board_aspect)
    free = leading_parameters(frames, constraints)
    lens, shape = learn_shape(fit, free)
    learned = [learn_shape(refit, free) if shape else (refit.lens, None) for refit in refits]
    lens = lens.seen_at(frames.pixels[frames.seen])
    bundle = replace(fit, lens=lens, poses=poses.refine(lens, frames, fit.poses))
    residuals = held_out_residuals(frames, [lens for lens, _ in learned])

    metrics = {"train_rms": frames.rms(bundle.residuals), "held_out_rms": frames.rms(residuals)}
    if shape:
        bent = by_fold(frames, lambda fold, held: _on_learned_board(*learned[fold], held))
        metrics |= {"held_out_rms_learned_board": frames.rms(bent), "board_bow": shape.bow(frames)}
    if peer := _best_of_opencv(bundle):
        metrics["held_out_rms_opencv"] = peer[0]
    if len(test):
        metrics["test_rms"] = test.rms(poses.held_out_residuals(lens, test))
        if shape:
            metrics["test_rms_learned_board"] = test.rms(shape.held_out_residuals(lens, test))
    return Assessment(
        bundle,
        screening,
        shape,
        residuals,
        metrics,
        peer[1] if peer else None,
        constraints,
        board_aspect,
    )


def _on_learned_board(lens: Lens, shape: Shape | None, frames: Frames) -> Tensor:
    return (
        shape.held_out_residuals(lens, frames) if shape else poses.held_out_residuals(lens, frames)
    )


def _best_of_opencv(bundle: Bundle) -> tuple[float, str] | None:
    """The least held-out RMS of its models, each started from our camera matrix."""
    frames, seen = bundle.frames, opencv.views(bundle.frames)
    costs = defaultdict(list)
    for fitted, held in folds(frames):
        for model in opencv.calibrate([seen[i] for i in fitted], frames.size, bundle.lens.matrix):
            costs[model.name].append(opencv.held_out_cost(model, [seen[i] for i in held]))
    scores = [
        (math.sqrt(sum(each) / int(frames.seen.sum())), name)
        for name, each in costs.items()
        if len(each) == len(folds(frames)) and math.isfinite(sum(each))
    ]
    return min(scores, default=None)
