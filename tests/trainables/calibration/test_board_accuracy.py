"""Each board from rendered photos to a lens, as `calibrate` does it but without the search."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from trainables.calibration.album import Album
from trainables.calibration.boards import parse_board
from trainables.calibration.photometry import refined
from trainables.lens.averaging import fit_parametric
from trainables.lens.frames import Capture
from trainables.lens.screening import screen
from trainables.lens.synlens import SIDE, Profile, Scene, Target
from trainables.lens.synlens.studio import Studio

FISHEYE = "Olympus M.Zuiko Digital ED 8mm f/1.8 Fisheye Pro"
VIEW_COUNT = 8
STUDIOS_BY_LENS = {}


def build_inverted_charuco():
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_250)
    board = cv2.aruco.CharucoBoard((10, 7), 1, 0.7, dictionary, np.arange(103, 138))
    picture = np.pad(255 - board.generateImage((600, 420)), 60)
    return replace(Target.charuco(10, 7), picture=picture)


BOARDS = {
    "chessboard:9x6": (lambda: Target.chessboard(9, 6), True),
    "chessboard:11x8": (lambda: Target.chessboard(11, 8), False),
    "aprilgrid:6x6": (lambda: Target.aprilgrid(6, 6), False),
    "circles:4x11": (lambda: Target.circles(4, 11), True),
    "acircles:4x11": (lambda: Target.circles(4, 11, asymmetric=True), True),
    "charuco:10x7": (build_inverted_charuco, False),
}
"""Each target, and whether it is whole in every photo."""


class Errors(NamedTuple):
    """RMS errors against ground truth, in pixels."""

    keypoints: float
    lens: float


def measure_errors(text, directory, lens_name=FISHEYE, seed=0, view_count=VIEW_COUNT):
    """Calibrate from rendered photos of `BOARDS[text]`, and check each photo's numbering."""
    build_target, whole = BOARDS[text]
    profile = Profile.look_up(lens_name)
    scene = Scene(profile, build_target(), views=view_count, whole=whole, seed=seed)
    studio, photos = Studio(scene), {}
    # The rays depend only on the lens, and take longer than the photos.
    reference = STUDIOS_BY_LENS.setdefault(lens_name, studio)
    vars(studio).update(_rays=reference._rays, _passed=reference._passed)
    for view in scene.poses:
        photos[view] = cv2.cvtColor(studio.photograph(view), cv2.COLOR_GRAY2RGB)
        cv2.imwrite(str(directory / f"{view}.bmp"), photos[view])
    board = parse_board(text)
    seen_board, corners = board.as_seen(list(photos.values())[::3]), {}
    for view, photo in photos.items():
        rows, expected = seen_board.find(photo), scene.corners[view]
        distances, nearest = KDTree(expected[:, 2:]).query(rows[:, 2:])
        assert len(rows) > 0.5 * len(expected) and distances.max() < 1.5
        np.testing.assert_allclose(pdist(rows[:, :2]), pdist(expected[nearest, :2]), atol=1e-6)
        corners[f"{view}.bmp"] = rows
    album = refined(Album((SIDE, SIDE), corners, folder=directory), board.pattern, lambda: None)
    assert album.photometry["held_out_rms"][1] < 0.025 and not album.left_out
    rows = {view: np.insert(rows, 2, 0, axis=1) for view, rows in album.corners.items()}
    frames = screen(Capture.split(rows, set(), album.size).training).kept
    lens = fit_parametric(frames).lens
    distances = [
        KDTree(scene.corners[name.removesuffix(".bmp")][:, 2:]).query(pixels[seen].numpy())[0]
        for name, pixels, seen in zip(frames.names, frames.pixels, frames.seen, strict=True)
    ]
    return Errors(
        keypoints=np.sqrt(np.square(np.concatenate(distances)).mean()),
        lens=scene.true_error(lambda rays: lens.forward(torch.tensor(rays)).numpy()),
    )


@pytest.fixture(scope="module")
def get_errors(tmp_path_factory):
    return cache(lambda text: measure_errors(text, tmp_path_factory.mktemp("photos")))


@pytest.mark.parametrize("text", list(BOARDS)[1:])
def test_keypoint_error_is_within_twice_that_of_a_whole_chessboard(text, get_errors):
    assert get_errors(text).keypoints < 2 * get_errors("chessboard:9x6").keypoints < 0.03


@pytest.mark.parametrize("text", list(BOARDS)[1:])
def test_lens_error_is_within_twice_the_larger_error_of_a_whole_chessboard(text, get_errors):
    """Below the keypoints' error, one scene's lens error varies tenfold with the noise sample."""
    assert get_errors(text).lens < 2 * max(get_errors("chessboard:9x6")) < 0.05
