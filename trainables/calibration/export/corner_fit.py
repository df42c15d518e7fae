"""Fit another tool's model to a calibration's corners, and cross-validate it."""

import math
from collections.abc import Callable
from functools import cached_property

import cv2
import numpy as np
from torch import Tensor

from trainables.calibration import opencv
from trainables.calibration.export.lens_fit import LensFitter, Samples
from trainables.calibration.export.models import FISHEYE, UNIFIED, Model
from trainables.calibration.export.observations import Observations
from trainables.calibration.export.optimizer import Problem, Solution, fit_model, fit_poses
from trainables.calibration.folds import folds
from trainables.geometry import pinhole, transform
from trainables.lens import poses
from trainables.lens.frames import Frames

_INITIAL_SAMPLE_COUNT = 400
_OPENCV_FLAGS = {
    4: cv2.CALIB_FIX_K3,
    5: 0,
    8: cv2.CALIB_RATIONAL_MODEL,
    12: cv2.CALIB_RATIONAL_MODEL | cv2.CALIB_THIN_PRISM_MODEL,
    14: cv2.CALIB_RATIONAL_MODEL | cv2.CALIB_THIN_PRISM_MODEL | cv2.CALIB_TILTED_MODEL,
}


class CornerFitter:
    """Every error is an RMS distance in pixels, with each frame's pose fitted."""

    def __init__(self, lens_fitter: LensFitter, observations: Observations) -> None:
        self._lens_fitter, self._lens = lens_fitter, lens_fitter.lens
        self._frames, self._test_frames = observations
        self._problem = self._create_problem(self._frames)
        self._corner_count = int(self._frames.seen.sum())
        self._pixels = self._frames.pixels[self._frames.seen].numpy()
        self._rays = self._lens.unproject(self._pixels)
        self._solutions: dict[Model, Solution | None] = {}
        self.max_angle = math.acos(self._rays[:, 2].min())

    @cached_property
    def lens_rms(self) -> float:
        """The error of the lens itself on the corners."""
        return self._frames.rms(poses.residuals(self._lens, self._frames, self._lens_poses))

    def fit(self, model: Model) -> Solution | None:
        """Return the monotonic fit of `model` to all frames, or None if there is none."""
        if model not in self._solutions:
            stride = 1 + len(self._rays) // _INITIAL_SAMPLE_COUNT
            rays, pixels = self._rays[::stride], self._pixels[::stride]
            samples = Samples(rays, pixels, np.ones(len(rays)))
            solution = self._lens_fitter.fit(model, samples, rotate=True)
            if solution:
                initial_poses = solution.poses[0, :, :3] @ self._lens_poses.numpy()
                solution = fit_model(model, self._problem, solution.values, initial_poses)
            self._solutions[model] = solution
        return self._solutions[model]

    def compute_rms(self, squared_error: float) -> float:
        return math.sqrt(squared_error / self._corner_count)

    def measure_corner_rms(self, model: Model, values: np.ndarray, rotation: np.ndarray) -> float:
        """Return the error of `values`, whose frame is the lens's after the (3, 3) `rotation`."""
        solution = fit_poses(model, self._problem, values, rotation @ self._lens_poses.numpy())
        return self.compute_rms(solution.squared_error)

    def measure_rms_at_lens_poses(self, project: Callable[[np.ndarray], np.ndarray]) -> float:
        """Return the error of `project`, (n, 3) unit rays → (n, 2), with the lens's poses."""
        points = transform(self._lens_poses, self._frames.board)[self._frames.seen].numpy()
        pixels = project(points / np.linalg.norm(points, axis=1, keepdims=True))
        return self.compute_rms(float(np.sum((pixels - self._pixels) ** 2)))

    def measure_test_rms(
        self, model: Model, values: np.ndarray, rotation: np.ndarray
    ) -> float | None:
        """Return the same error on the test frames, or None if none were stored."""
        if (frames := self._test_frames) is None:
            return None
        initial_poses = rotation @ poses.locate(self._lens, frames).numpy()
        solution = fit_poses(model, self._create_problem(frames), values, initial_poses)
        return math.sqrt(solution.squared_error / int(frames.seen.sum()))

    def cross_validate(self, model: Model, solution: Solution) -> float:
        """Return the held-out error of `model`, refitted from `solution` without each fold."""
        squared_error = 0.0
        for training, held_out in folds(self._frames):
            problem = self._problem.select_frames(training)
            fold = fit_model(model, problem, solution.values, solution.poses[training])
            if fold is None:
                return math.inf
            problem = self._problem.select_frames(held_out)
            scored = fit_poses(model, problem, fold.values, solution.poses[held_out])
            squared_error += scored.squared_error
        return self.compute_rms(squared_error)

    def cross_validate_opencv(self, model: Model, solution: Solution) -> float | None:
        """Return the held-out error of OpenCV's direct fit of `model`, on the same folds.

        That fit may fold inside the image. None means that OpenCV lacks the model, or failed.
        """
        if model is UNIFIED:
            return None
        views, matrix = opencv.views(self._frames), pinhole(*solution.values[:4])
        flags = _OPENCV_FLAGS[len(model.initial_coefficients)]
        if self._problem.has_square_pixels:
            flags |= cv2.CALIB_FIX_ASPECT_RATIO
        if self._problem.has_fixed_principal_point:
            flags |= cv2.CALIB_FIX_PRINCIPAL_POINT
        squared_error = 0.0
        for training, held_out in folds(self._frames):
            training_views = [views[index] for index in training]
            if model is FISHEYE:
                fitted = opencv.fit_fisheye(opencv.create_fisheye_model(matrix), training_views)
            else:
                try:
                    fitted = opencv.fit_pinhole(training_views, self._lens.size, matrix, flags)
                except cv2.error:
                    return None
            squared_error += opencv.held_out_cost(fitted, [views[index] for index in held_out])
        return self.compute_rms(squared_error) if math.isfinite(squared_error) else None

    @cached_property
    def _lens_poses(self) -> Tensor:
        return poses.locate(self._lens, self._frames)

    def _create_problem(self, frames: Frames) -> Problem:
        arrays = frames.board.numpy(), frames.pixels.numpy(), frames.seen.double().numpy()
        return self._lens_fitter.create_problem(*arrays)
