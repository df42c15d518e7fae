"""The peer for the lens: OpenCV's models at their best, from many starts."""

import numpy as np

from trainables.calibration import opencv
from trainables.calibration.opencv import Model
from trainables.geometry import pinhole
from trainables.lens.frames import Frames

_FOCAL_GUESSES = (0.15, 0.2, 0.25, 0.3, 0.5, 0.8, 1.5)  # In image widths.


def best_opencv(training: Frames, test: Frames) -> tuple[float, str]:
    """The lowest RMS on `test` of any model from any focal guess, and that model's name.

    The choice is made on the test frames themselves, which favours OpenCV.
    """
    width, height = training.size
    guesses = [pinhole(s * width, s * width, width / 2, height / 2) for s in _FOCAL_GUESSES]
    models = fit_opencv(training, guesses)
    cost, name = min((opencv.held_out_cost(m, opencv.views(test)), m.name) for m in models)
    return (cost / int(test.seen.sum())) ** 0.5, name


def fit_opencv(frames: Frames, guesses: list[np.ndarray]) -> list[Model]:
    """Each model from each of these camera matrices, and the fisheye model from their results."""
    views = opencv.views(frames)
    models = [model for guess in guesses for model in opencv.calibrate(views, frames.size, guess)]
    starts = sorted(models, key=lambda model: opencv.held_out_cost(model, views))[:2]
    starts += [model for model in models if model.name == "fisheye"]
    few = [(b[:: 1 + len(b) // 100], p[:: 1 + len(p) // 100]) for b, p in views]
    return models + [opencv.fit_fisheye(start, some) for start in starts for some in (views, few)]
