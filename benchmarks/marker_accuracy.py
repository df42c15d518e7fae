"""A marker's RMS error beside a chessboard's and a star's, and beside its Cramér–Rao bound.

Usage: python -m benchmarks.marker_accuracy [MODEL]. Errors are in patch pixels, 35 to a tile.
"""

import sys

import cv2
import numpy as np
import torch
from scipy import ndimage

from benchmarks.marker_renderers import RENDERERS, Photos, blurred
from trainables.marker import Marker, load_marker
from trainables.marker.alignment import FINE, align
from trainables.marker.patches import align_middle
from trainables.marker.template import Template
from trainables.marker.tiles import Tiles
from trainables.marker.windows import Pictures

COUNT, SEED = 400, 100


def sectors(count: int, period: int) -> np.ndarray:
    """Black and white sectors about the centre: 4 over two tiles make a chessboard, 16 a star."""
    line = np.arange(8 * 105) - (8 * 105 - 1) / 2
    fine = np.sin(count / 2 * np.arctan2(line[:, None], line))
    grey = cv2.resize(
        (np.sign(fine.round(9)) + 1) / 2, (105 * period | 1,) * 2, None, 0, 0, cv2.INTER_AREA
    )
    return np.dstack([grey] * 3).astype(np.float32)


CHESSBOARD, STAR = sectors(4, period=2), sectors(16, period=1)


def rms(xy: np.ndarray, truth: np.ndarray) -> float:
    return float(np.sqrt(np.square(xy - truth).sum(1).mean()))


def corner_sub_pix(photos: Photos) -> dict[tuple[float, int], float]:
    """The RMS of `cornerSubPix` from a start near the truth, by smoothing and window's side."""
    patches, truth = photos
    errors, stop = {}, (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 100, 1e-4)
    for smoothing in (0, 0.7, 1.2, 2, 3):
        greys = ndimage.gaussian_filter(patches.mean(-1), smoothing, axes=(1, 2))
        for half in range(5, 30, 3):
            found = [
                cv2.cornerSubPix(grey, start[None], (half, half), (-1, -1), stop)[0]
                for grey, start in zip(greys, _near(truth), strict=True)
            ]
            errors[smoothing, 2 * half + 1] = rms(np.array(found), truth)
    return errors


def aligned(picture: np.ndarray, period: int, photos: Photos, shapes: Tiles) -> float:
    """The RMS of this project's alignment of any picture, from a start near the truth.

    All pictures are photographed in the same poses, and get their axes and bend from `shapes`.
    """
    patches, truth = photos
    template = Template(torch.from_numpy(picture).mean(-1), period)
    pictures, xy = Pictures(torch.from_numpy(patches).mean(-1)), torch.from_numpy(_near(truth))
    start, effort = shapes._replace(xy=xy), FINE._replace(iterations=8)
    return rms(
        align(template, pictures, torch.arange(len(xy)), start, effort).tiles.xy.numpy(), truth
    )


def over_bound(marker: Marker, blur: float, noise: float = 0.04) -> float:
    """RMS over the bound for one tile's pixels, whose derivatives are finite differences."""
    random = np.random.default_rng(SEED)
    keypoints = 52 + random.uniform(-5, 5, (20, 2))
    variances, patches = [], []
    for keypoint in keypoints:
        x, y = keypoint.round().astype(int)
        step = 0.05 * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
        views = 0.2 + 0.6 * np.array([blurred(marker.tile, keypoint + s, blur) for s in step])
        slopes = (views[1::2] - views[2::2])[:, y - 17 : y + 18, x - 17 : x + 18].reshape(
            2, -1
        ) / 0.1
        variances.append(np.trace(np.linalg.inv(3 * slopes @ slopes.T / noise**2)))
        patches.append(random.normal(views[0, ..., None], noise, (COUNT // 20, 105, 105, 3)))
    xy, _ = marker.locate(np.concatenate(patches))
    return rms(xy, keypoints.repeat(COUNT // 20, 0)) / float(np.sqrt(np.mean(variances)))


def report(marker: Marker) -> None:
    for name, render in RENDERERS.items():
        ours, chessboard = render(marker.tile, COUNT, SEED, 1), render(CHESSBOARD, COUNT, SEED, 2)
        xy, sigma = marker.locate(ours[0])
        error, in_sigmas = rms(xy, ours[1]), np.linalg.norm(xy - ours[1], axis=1) / sigma
        print(
            f"{name}: marker {error:.4f}, {np.isinf(sigma).mean():.1%} rejected, within 1σ and 2σ "
            f"{(in_sigmas < 1).mean():.0%} and {(in_sigmas < 2).mean():.0%}"
        )
        peer = corner_sub_pix(chessboard)
        for label, widest in (("in one tile's area", 35), ("in any window", 105)):
            best = min((key for key in peer if key[1] <= widest), key=peer.__getitem__)
            print(
                f"  cornerSubPix {label}: {peer[best]:.4f} (smoothing {best[0]}, window "
                f"{best[1]}), {peer[best] / error:.1f}× the marker's"
            )
        grey = torch.from_numpy(ours[0]).mean(-1)
        shapes = align_middle(marker.template, grey, torch.from_numpy(xy)).tiles
        print(
            f"  under the same alignment: marker {aligned(marker.tile, 1, ours, shapes):.4f}, "
            f"chessboard {aligned(CHESSBOARD, 2, chessboard, shapes):.4f}, "
            f"star {aligned(STAR, 1, render(STAR, COUNT, SEED, 1), shapes):.4f}",
            flush=True,
        )
    for blur in (0.5, 1, 2):
        print(f"blur {blur} px: {over_bound(marker, blur):.2f}× the Cramér–Rao bound")


def _near(truth: np.ndarray) -> np.ndarray:
    return (truth + np.random.default_rng(SEED).uniform(-0.5, 0.5, truth.shape)).astype(np.float32)


if __name__ == "__main__":
    report(load_marker(*sys.argv[1:]))
