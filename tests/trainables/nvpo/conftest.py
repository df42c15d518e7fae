import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from trainables.nvpo import load_detector
from trainables.nvpo.scene import Scene, unit


@pytest.fixture(scope="session")
def detector():
    return load_detector()


@pytest.fixture(scope="session")
def sticks():
    """Draws sticks along the columns of `axes` with OpenCV's projection, not the renderer's."""

    def draw(camera, size, axes=None, seed=0):
        rng = np.random.default_rng(seed)
        turn = Rotation.from_euler("yxz", [35, 20, 8], degrees=True).as_matrix()
        directions = unit((turn @ (np.eye(3) if axes is None else axes)).T)
        grid = np.add.outer(1j * np.arange(size[1]), np.arange(size[0])).astype(np.complex64)
        distance = np.full(grid.shape, np.inf, np.float32)
        for direction in np.tile(directions, (14, 1)):
            middle = 6 * np.linalg.solve(camera, [*rng.uniform(0, size), 1])
            ends = middle + np.outer([-1, 1], direction) * size[0] / camera[0, 0]
            pixels = cv2.projectPoints(ends, np.zeros(3), np.zeros(3), camera, None)[0][:, 0]
            start, end = (pixels @ [1, 1j]).tolist()
            along = (grid - start) * (1 / (end - start))
            distance = np.minimum(
                distance, np.abs(along - along.real.clip(0, 1)) * abs(end - start)
            )
        return Scene((130 + 90 * np.tanh(distance - 2)).astype(np.uint8), camera, directions)

    return draw
