import numpy as np
import pytest

from benchmarks.board_photos import Camera, chessboard, poses
from trainables.lens.frames import Capture

CAMERA = Camera()
BOARD = np.indices((1, 6, 9))[::-1].reshape(3, -1).T - [4, 2.5, 0]


@pytest.fixture(scope="package")
def shoot():
    """Photos that OpenCV has rendered, and a function that gives their corners with some noise."""
    views = {str(i): pose for i, pose in enumerate(poses(16))}
    photos = {i: CAMERA.photograph(chessboard(9, 6), pose, int(i)) for i, pose in views.items()}

    def frames(noise=0):
        rng, corners = np.random.default_rng(0), {}
        for name, pose in views.items():
            pixels = CAMERA.project(BOARD, pose) + rng.normal(0, noise, (len(BOARD), 2))
            corners[name] = np.hstack([BOARD, pixels])[
                ((pixels > 8) & (pixels < [631, 471])).all(1)
            ]
        return Capture.split(corners, set(), (640, 480)).training

    return photos, frames, views
