"""Choose the model in which a format holds a lens."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trainables.calibration.export.corner_fit import CornerFitter
from trainables.calibration.export.formats import FORMATS, Models
from trainables.calibration.export.lens_fit import LensError, LensFitter
from trainables.calibration.export.models import Model
from trainables.calibration.export.observations import Observations
from trainables.calibration.export.optimizer import Solution
from trainables.calibration.export.spline import Spline, SplineModel, fit_spline
from trainables.lens import Lens

DEFAULT_TOLERANCE = 0.5
_WORST_ERROR_FACTOR = 6
"""The worst distance from the lens may be this many times the tolerance."""
_LENS_TIE_PIXELS = 0.03
"""The RMS distance from the lens that a more common model may lose to the best."""
_CORNER_TIE_FACTOR, _CORNER_TIE_PIXELS = 1.05, 0.002
"""The same for errors on corners."""
_LENS_RMS_FACTOR, _DIAGONAL_PER_PIXEL = 2, 2000
"""A model may have this many times the lens's error on the corners, or 1 px per this diagonal."""
_SPLINE_GAIN_FACTOR = 1.2
"""The spline replaces a parametric model that has this many times the lens's error."""


class CornerErrors(NamedTuple):
    """RMS reprojection errors in pixels. None where one was not measured."""

    held_out_rms: float | None = None
    held_out_rms_opencv: float | None = None
    train_rms: float | None = None
    train_rms_lens: float | None = None
    test_rms: float | None = None


class Conversion(NamedTuple):
    model: str
    text: str
    lens_error: LensError
    corner_errors: CornerErrors = CornerErrors()


class Converter:
    """Fits the corners by default, and the lens's rays if they are absent or `tolerance` is set."""

    def __init__(
        self, lens: Lens, observations: Observations | None, tolerance: float | None = None
    ) -> None:
        self._lens, self._lens_fitter = lens, LensFitter(lens)
        self._corner_fitter = observations and CornerFitter(self._lens_fitter, observations)
        self._has_explicit_tolerance = tolerance is not None
        self._tolerance = DEFAULT_TOLERANCE if tolerance is None else tolerance

    def convert(self, format_name: str, model_name: str | None = None) -> Conversion:
        """Raise ValueError, naming other formats, if `format_name` cannot hold the lens."""
        models = self._select_models(format_name, model_name)
        if fitter := self._get_default_corner_fitter():
            conversion = self._convert_corners(fitter, format_name, models)
        else:
            conversion = self._convert_rays(format_name, models)
        if conversion:
            return conversion
        cause = self._describe_rejection(format_name, models)
        formats = [n for n in FORMATS if (n != format_name or model_name) and self.can_hold(n)]
        advice = " or ".join([*formats, "maps"]) + (", without --model" if model_name else "")
        subject = f"{format_name} with --model {model_name}" if model_name else format_name
        raise ValueError(f"{subject} cannot hold this lens: {cause}. Use {advice}.")

    def can_hold(self, format_name: str) -> bool:
        """Return whether `convert(format_name)` succeeds, without cross-validating."""
        models = self._select_models(format_name, None)
        if fitter := self._get_default_corner_fitter():
            if any(self._iter_acceptable_fits(fitter, models)):
                return True
            models = _select_splines(models)
        return any(
            self._is_within_tolerance(conversion)
            for rotate in (False, True)
            for conversion in self._iter_ray_fits(format_name, models, rotate=rotate)
        )

    def _get_default_corner_fitter(self) -> CornerFitter | None:
        return None if self._has_explicit_tolerance else self._corner_fitter

    def _get_max_angle(self) -> float:
        return (self._get_default_corner_fitter() or self._lens_fitter).max_angle

    def _select_models(self, format_name: str, model_name: str | None) -> Models:
        angle = self._get_max_angle()
        return {
            name: model
            for name, model in FORMATS[format_name].models.items()
            if angle < model.max_angle
            and (name == model_name if model_name else angle >= model.min_angle)
        }

    def _get_max_corner_rms(self, fitter: CornerFitter) -> float:
        diagonal = math.hypot(*self._lens.size)
        return max(_LENS_RMS_FACTOR * fitter.lens_rms, diagonal / _DIAGONAL_PER_PIXEL, 1)

    def _iter_acceptable_fits(
        self, fitter: CornerFitter, models: Models
    ) -> Iterator[tuple[str, Model, Solution]]:
        for name, model in models.items():
            if (
                isinstance(model, Model)
                and (solution := fitter.fit(model))
                and fitter.compute_rms(solution.squared_error) <= self._get_max_corner_rms(fitter)
            ):
                yield name, model, solution

    def _convert_corners(
        self, fitter: CornerFitter, format_name: str, models: Models
    ) -> Conversion | None:
        fits = list(self._iter_acceptable_fits(fitter, models))
        train_rms = min((fitter.compute_rms(s.squared_error) for *_, s in fits), default=math.inf)
        if train_rms > _SPLINE_GAIN_FACTOR * fitter.lens_rms + _LENS_TIE_PIXELS and (
            spline := self._convert_rays(format_name, _select_splines(models))
        ):
            return spline
        if not fits:
            return None

        scores = {name: fitter.cross_validate(model, solution) for name, model, solution in fits}
        tie_limit = _CORNER_TIE_FACTOR * min(scores.values()) + _CORNER_TIE_PIXELS
        # The sort is stable, so the models that tie stay in the format's order.
        fits.sort(key=lambda fit: max(scores[fit[0]], tie_limit))
        opencv_scores = {}
        for name, model, solution in fits:
            if scores[name] > tie_limit:
                break
            opencv_scores[name] = fitter.cross_validate_opencv(model, solution)
            if scores[name] <= _CORNER_TIE_FACTOR * (opencv_scores[name] or math.inf):
                fits = [(name, model, solution)]
                break
        name, model, solution = min(fits, key=lambda fit: scores[fit[0]])

        rotation = self._lens_fitter.estimate_rotation(model, solution.values)
        conversion = self._create_conversion(format_name, name, model, solution.values, rotation)
        errors = conversion.corner_errors._replace(
            held_out_rms=scores[name] if math.isfinite(scores[name]) else None,
            held_out_rms_opencv=opencv_scores[name],
        )
        return conversion._replace(corner_errors=errors)

    def _convert_rays(self, format_name: str, models: Models) -> Conversion | None:
        """Keep the lens's camera frame, unless only a rotated frame meets the tolerance."""
        for rotate in (False, True):
            conversions = []
            for conversion in self._iter_ray_fits(format_name, models, rotate=rotate):
                if self._is_within_tolerance(conversion):
                    conversions.append(conversion)
                    if conversion.lens_error.rms < _LENS_TIE_PIXELS:
                        break
            if conversions:
                tie_limit = min(c.lens_error.rms for c in conversions) + _LENS_TIE_PIXELS
                return next(c for c in conversions if c.lens_error.rms <= tie_limit)
        return None

    def _iter_ray_fits(
        self, format_name: str, models: Models, *, rotate: bool
    ) -> Iterator[Conversion]:
        fitter = self._lens_fitter
        for name, model in models.items():
            if isinstance(model, Model):
                samples = fitter.sample_rays(min(1.3 * fitter.max_angle, 0.9 * model.max_angle), 50)
                if solution := fitter.fit(model, samples, rotate=rotate):
                    rotation = solution.poses[0, :, :3]
                    yield self._create_conversion(
                        format_name, name, model, solution.values, rotation
                    )
            elif not rotate:
                spline = fit_spline(fitter.sample_rays(0.9 * model.max_angle), self._lens.matrix)
                text = FORMATS[format_name].serialize(
                    name + spline.layout, spline.values, self._lens.size
                )
                lens_error = fitter.measure_error(spline.project, np.eye(3))
                yield Conversion(name, text, lens_error, self._measure_spline(spline))

    def _measure_spline(self, spline: Spline) -> CornerErrors:
        if not (fitter := self._corner_fitter):
            return CornerErrors()
        rms = fitter.measure_rms_at_lens_poses(spline.project)
        return CornerErrors(train_rms=rms, train_rms_lens=fitter.lens_rms)

    def _create_conversion(
        self, format_name: str, name: str, model: Model, values: np.ndarray, rotation: np.ndarray
    ) -> Conversion:
        text = FORMATS[format_name].serialize(name, values.tolist(), self._lens.size)
        lens_error = self._lens_fitter.measure_error(
            lambda rays: model.project(values, rays).pixels, rotation
        )
        if not (fitter := self._corner_fitter):
            return Conversion(name, text, lens_error)
        errors = CornerErrors(
            train_rms=fitter.measure_corner_rms(model, values, rotation),
            train_rms_lens=fitter.lens_rms,
            test_rms=fitter.measure_test_rms(model, values, rotation),
        )
        return Conversion(name, text, lens_error, errors)

    def _is_within_tolerance(self, conversion: Conversion) -> bool:
        rms, worst, _ = conversion.lens_error
        return rms <= self._tolerance and worst <= _WORST_ERROR_FACTOR * self._tolerance

    def _describe_rejection(self, format_name: str, models: Models) -> str:
        if not models:
            return f"it sees {math.degrees(self._get_max_angle()):.0f}° off axis"
        if fitter := self._get_default_corner_fitter():
            solutions = [fitter.fit(model) for model in models.values() if isinstance(model, Model)]
            if errors := [solution.squared_error for solution in solutions if solution]:
                return (
                    f"it would be {fitter.compute_rms(min(errors)):.2f} px off on the corners, "
                    f"where the lens is {fitter.lens_rms:.2f} px off and the limit without "
                    f"--tolerance is {self._get_max_corner_rms(fitter):.2f} px"
                )
            models = _select_splines(models)
        conversions = [*self._iter_ray_fits(format_name, models, rotate=True)]
        conversions += self._iter_ray_fits(format_name, _select_splines(models), rotate=False)
        if not conversions:
            return "no fit is monotonic out to the corners of the image"
        rms, worst, _ = min(conversion.lens_error for conversion in conversions)
        return (
            f"it would be {rms:.2f} px off, and {worst:.1f} px at worst, which is over "
            f"the --tolerance of {self._tolerance:g}"
        )


def _select_splines(models: Models) -> Models:
    return {name: model for name, model in models.items() if isinstance(model, SplineModel)}
