"""The first ideal lens and poses, found with no guess of the focal length."""

import math
from functools import lru_cache

import numpy as np
import torch

from trainables.geometry import angle_between
from trainables.lens import poses
from trainables.lens.bundle import Bundle, Linearization, adjust
from trainables.lens.frames import Frames
from trainables.lens.lens import ImagePlane, Lens
from trainables.lens.parametric import EQUIDISTANT, INTRINSICS, PINHOLE, STEREOGRAPHIC, Parametric

CORNERS = 80
"""How many of a frame's corners are enough to start from."""

_FOCALS = 16
_FREE = (*INTRINSICS, "k2")
_LEAST_NOISE = 0.02
_MOST_FOCAL_ERROR = 0.05
_LEAST_TILT = math.radians(5)
"""Between the two boards that differ most. Parallel ones say no more than a single one."""


@lru_cache(maxsize=1)
def starts(frames: Frames) -> list[Bundle]:
    """A start on some corners of each frame, under each projection that can hold them."""
    few = frames.thinned(CORNERS)
    tried = [start(few, bend) for bend in (PINHOLE, STEREOGRAPHIC, EQUIDISTANT)]
    if not any(tried):
        raise ValueError("no lens explains these corners. Check their board positions.")
    return [bundle for bundle in tried if bundle]


def start(frames: Frames, bend: float) -> Bundle | None:
    """A lens with that projection and one radial term, or None if it cannot hold these corners.

    Focal lengths are tried that put the outermost corner from 1° to 140° off axis.
    """
    centre = ImagePlane(frames.size, frames.pixels.device).centre
    outermost = float((frames.pixels - centre).norm(dim=-1).max())
    widest = 80 if bend == PINHOLE else 140
    ideals = []
    for angle in np.radians(np.linspace(1, math.sqrt(widest), _FOCALS) ** 2):
        focal = outermost / (math.tan(bend * angle) / bend if bend else angle)
        lens = Lens(frames.size, Parametric.ideal(bend, focal, centre))
        guesses = poses.guess(lens.inverse(frames.pixels), frames)
        ideals.append(Bundle(frames, lens, poses.best_of(lens, frames, guesses)))
    bundle = min(ideals, key=lambda ideal: float(frames.squared(ideal.residuals).sqrt().sum()))
    bundle = adjust(bundle, _FREE, iterations=15)
    # A frame can settle with its board tilted the wrong way while the lens is still far off.
    candidates = torch.stack([bundle.poses, poses.locate(bundle.lens, frames)])
    return bundle.moved(bundle.parameters, poses.best_of(bundle.lens, frames, candidates))


def check_focal(bundle: Bundle) -> None:
    """Refuse frames that leave the focal length open: they fit well under a wrong one."""
    quadratic = Linearization(bundle, (*_FREE, "k4")).quadratic()
    noise = max(bundle.frames.rms(bundle.residuals), _LEAST_NOISE)
    error = noise * torch.linalg.inv_ex(quadratic[1:, 1:]).inverse[0, 0].sqrt()
    board = bundle.points - bundle.points.mean(1, keepdim=True)
    _, extent, axes = torch.linalg.svd(board, full_matrices=False)
    flat = (extent[:, 2] < 0.05 * extent[:, 0]).all()
    parallel = flat and angle_between(axes[:, None, 2], axes[:, 2]).max() < _LEAST_TILT
    if parallel or not error < _MOST_FOCAL_ERROR * bundle.parameters[0]:
        raise ValueError(
            "the frames do not fix the focal length, as when all face the camera or show one "
            "pose. Add photos with the board tilted by 20° to 45° in several directions."
        )
