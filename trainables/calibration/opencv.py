"""OpenCV's models, fitted and scored as ours is, with none of our geometry."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from scipy import sparse
from scipy.optimize import least_squares
from scipy.sparse.linalg import spsolve

from trainables.geometry import pinhole
from trainables.lens.frames import Frames, Size

View = tuple[np.ndarray, np.ndarray]
"""(n, 3) corners on the board, and their (n, 2) pixels."""

_INTRINSICS = [0, 1, 0, 1], [0, 1, 2, 2]
_CRITERIA = (cv2.TERM_CRITERIA_COUNT + cv2.TERM_CRITERIA_EPS, 100, 1e-10)
_PINHOLE_MODELS = {
    "5 coefficients": 0,
    "rational, thin prism": cv2.CALIB_RATIONAL_MODEL | cv2.CALIB_THIN_PRISM_MODEL,
}


class Model(NamedTuple):
    name: str
    matrix: np.ndarray
    project: Callable[..., tuple[np.ndarray, np.ndarray]]
    """From points, rvec and tvec."""
    undistort: Callable[[np.ndarray], np.ndarray]
    """From pixels to the plane z = 1."""

    def through(self, points: np.ndarray) -> np.ndarray:
        """(n, 3) points in the camera frame → (n, 2) pixels."""
        return self.project(points[:, None], np.zeros(3), np.zeros(3))[0][:, 0]


def views(frames: Frames) -> list[View]:
    corners = zip(frames.board, frames.pixels, frames.seen, strict=True)
    return [(board[seen].numpy(), pixels[seen].numpy()) for board, pixels, seen in corners]


def calibrate(seen: list[View], size: Size, guess: np.ndarray) -> Iterator[Model]:
    """Each model that can be fitted from this camera matrix."""
    for name, flags in _PINHOLE_MODELS.items():
        with suppress(cv2.error):
            yield fit_pinhole(seen, size, guess, flags)._replace(name=name)
    yield fit_fisheye(create_fisheye_model(guess), seen)


def fit_pinhole(seen: list[View], size: Size, guess: np.ndarray, flags: int) -> Model:
    """Run `cv2.calibrateCamera` with `flags` from the camera matrix `guess`. Raises cv2.error."""
    boards, pixels = ([p[None].astype("f4") for p in parts] for parts in zip(*seen, strict=True))
    flags |= cv2.CALIB_USE_INTRINSIC_GUESS
    _, k, d, *_ = cv2.calibrateCamera(
        boards, pixels, size, guess.copy(), None, flags=flags, criteria=_CRITERIA
    )
    project = partial(cv2.projectPoints, cameraMatrix=k, distCoeffs=d)
    return Model("pinhole", k, project, partial(cv2.undistortPoints, cameraMatrix=k, distCoeffs=d))


def create_fisheye_model(matrix: np.ndarray) -> Model:
    """Return the equidistant model with the (3, 3) camera `matrix`."""
    return _fisheye(np.append(matrix[_INTRINSICS], np.zeros(4)))


def fit_fisheye(start: Model, seen: list[View]) -> Model:
    """By Levenberg-Marquardt: OpenCV's own solver is slow, and fails on most wide lenses."""
    wanted = np.concatenate([pixels.ravel() for _, pixels in seen])

    def linearize(x: np.ndarray) -> tuple[np.ndarray, sparse.sparray]:
        poses = zip(seen, x[8:].reshape(-1, 2, 3), strict=True)
        found = [_fisheye(x).project(board[:, None], *pose) for (board, _), pose in poses]
        by_lens = sparse.coo_array(np.vstack([jacobian[:, :8] for _, jacobian in found]))
        by_pose = sparse.block_diag([sparse.coo_array(jacobian[:, 8:14]) for _, jacobian in found])
        pixels = np.concatenate([pixels.ravel() for pixels, _ in found])
        return pixels - wanted, sparse.hstack([by_lens, by_pose], "csr")

    x = np.concatenate(
        [start.matrix[_INTRINSICS], np.zeros(4), *(locate(start, v)[1] for v in seen)]
    )
    (miss, jacobian), damping = linearize(x), 1e-6
    for _ in range(100):
        normal = jacobian.T @ jacobian
        damped = normal + sparse.diags_array(damping * normal.diagonal() + 1e-12)
        moved = x - spsolve(damped, jacobian.T @ miss)
        after = linearize(moved)
        gain = 1 - (after[0] @ after[0]) / (miss @ miss)
        if gain > 0:
            x, (miss, jacobian) = moved, after
        damping *= 0.1 if gain > 0 else 30
        if abs(gain) < 1e-6 or damping > 1e6:
            break
    return _fisheye(x)


def _fisheye(values: np.ndarray) -> Model:
    k, d = pinhole(*values[:4]), values[4:8]
    project, undistort = cv2.fisheye.projectPoints, cv2.fisheye.undistortPoints
    return Model("fisheye", k, partial(project, K=k, D=d), partial(undistort, K=k, D=d))


def held_out_cost(model: Model, seen: list[View]) -> float:
    """The sum of squares when only the poses are fitted."""
    return sum(locate(model, view)[0] for view in seen)


def locate(model: Model, view: View) -> tuple[float, np.ndarray]:
    """A view's least sum of squares, from two starts, and the rvec and tvec that give it."""
    board, pixels = view
    plane = model.undistort(pixels[:, None])[:, 0]
    fits = [(np.inf, np.ones(6))]
    with np.errstate(all="ignore"):
        central = np.linalg.norm(plane, axis=1).argsort()[: max(8, len(plane) // 2)]
        for some in (np.arange(len(plane)), central):
            with suppress(cv2.error, ValueError):
                _, rvec, tvec = cv2.solvePnP(
                    board[some], plane[some], np.eye(3), None, flags=cv2.SOLVEPNP_SQPNP
                )
                fit = least_squares(_miss, np.append(rvec, tvec), method="lm", args=(model, view))
                fits.append((2 * fit.cost, fit.x))
    return min(fits, key=lambda fit: fit[0])


def _miss(pose: np.ndarray, model: Model, view: View) -> np.ndarray:
    return (model.project(view[0][:, None], pose[:3], pose[3:])[0][:, 0] - view[1]).ravel()
