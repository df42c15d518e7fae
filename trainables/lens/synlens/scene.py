"""A synthetic camera and its views of a board: where every corner truly is."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch

from trainables.geometry import pinhole, rotation
from trainables.lens.frames import Capture
from trainables.lens.synlens.pane import Pane
from trainables.lens.synlens.profiles import Profile
from trainables.lens.synlens.targets import Target

SIDE = 1024
"""The image is a square of this many pixels, as high as the lens's sensor."""
VIEWS = 60
"""The last quarter are test frames."""

_CENTRE = (SIDE - 1) / 2
_MOST_JUDGED = 4000


class Scene:
    """`glass` is in pixels. With `whole`, no view cuts the board off, as a detector may need."""

    def __init__(
        self,
        profile: Profile,
        target: Target,
        *,
        glass: float = 0,
        seed: int = 0,
        views: int = VIEWS,
        whole: bool = False,
    ) -> None:
        self.profile, self.target, self.seed = profile, target, seed
        pane_rng, pose_rng = np.random.default_rng(seed).spawn(2)
        self.pane = Pane.draw(glass / (SIDE / 2), pane_rng)
        self.poses: dict[str, np.ndarray] = {}
        """Each view's (3, 4) pose of the target's points."""
        points = target.points
        # A detector also needs the squares beyond the outermost corners.
        needed = points * (1 + 2.4 / np.ptp(target.cells, axis=0).min()) if whole else points
        while len(self.poses) < views:
            pose = _pose(profile, pose_rng, sizes=(0.3, 0.8) if whole else (0.5, 1))
            seen = self.sees(_moved(needed, pose))
            if seen.all() if whole else seen.mean() > 0.25:
                self.poses[f"view{len(self.poses):02}"] = pose
        self.test = set(list(self.poses)[views - views // 4 :])

    @property
    def matrix(self) -> np.ndarray:
        """The (3, 3) camera matrix, with the focal length that holds at the optical centre."""
        focal = float(self.profile.radius(np.array(1e-6))) / 1e-6 * SIDE / 2
        return pinhole(focal, focal, _CENTRE, _CENTRE)

    def project(self, points: np.ndarray) -> np.ndarray:
        """(..., 3) in the camera frame → (..., 2) pixels."""
        azimuth = np.arctan2(points[..., 1], points[..., 0])
        radius = self.profile.radius(_off_axis(points))
        xy = radius[..., None] * np.stack([np.cos(azimuth), np.sin(azimuth)], -1)
        return (xy + self.pane.shift(xy)) * SIDE / 2 + _CENTRE

    def unproject(self, pixels: np.ndarray) -> np.ndarray:
        """(..., 2) pixels → (..., 3) unit rays, which are NaN past the rim of the lens."""
        xy = shifted = (pixels - _CENTRE) / (SIDE / 2)
        for _ in range(8 if self.pane.amplitudes.any() else 0):
            xy = shifted - self.pane.shift(xy)
        angles, radii = self.profile.field
        angle = np.interp(np.linalg.norm(xy, axis=-1), radii, angles, right=np.nan)
        azimuth = np.arctan2(xy[..., 1], xy[..., 0])
        across = np.sin(angle)
        return np.stack([across * np.cos(azimuth), across * np.sin(azimuth), np.cos(angle)], -1)

    def sees(self, points: np.ndarray) -> np.ndarray:
        in_image = (np.abs(self.project(points) - _CENTRE) < _CENTRE).all(-1)
        return in_image & (_off_axis(points) < self.profile.field[0][-1])

    @cached_property
    def corners(self) -> dict[str, np.ndarray]:
        """Each view's rows of board x and y in squares, and the true u and v."""
        corners = {}
        for name, pose in self.poses.items():
            points = _moved(self.target.points, pose)
            corners[name] = np.hstack([self.target.cells, self.project(points)])[self.sees(points)]
        return corners

    @property
    def spacing(self) -> float:
        """The mean distance in pixels from a keypoint to the next in its row."""
        steps = np.concatenate([np.diff(rows, axis=0) for rows in self.corners.values()])
        return float(np.linalg.norm(steps[(steps[:, :2] == [1, 0]).all(1), 2:], axis=1).mean())

    def capture(self, noise: float = 0) -> Capture:
        """The corners, with `noise` pixels on each coordinate."""
        rng, corners = np.random.default_rng(self.seed).spawn(3)[2], {}
        for name, rows in self.corners.items():
            pixels = rows[:, 2:] + rng.normal(0, noise, (len(rows), 2))
            corners[name] = np.column_stack([rows[:, :2], np.zeros(len(rows)), pixels])
        return Capture.split(corners, self.test, (SIDE, SIDE))

    def true_error(self, project: Callable[[np.ndarray], np.ndarray]) -> float:
        """Pixels, RMS, from a model's projection to the true one, at the test frames' corners.

        The model's camera may be turned, which no calibration can tell. Nothing else is refitted.
        """
        from scipy.optimize import least_squares
        from scipy.spatial.transform import Rotation

        pixels = np.concatenate([self.corners[name][:, 2:] for name in sorted(self.test)])
        rays = self.unproject(pixels[:: 1 + len(pixels) // _MOST_JUDGED])
        truth = self.project(rays)

        def miss(turn: np.ndarray) -> np.ndarray:
            return (project(Rotation.from_rotvec(turn).apply(rays)) - truth).ravel()

        if not np.isfinite(miss(np.zeros(3))).all():
            return math.inf
        return math.sqrt(2 * least_squares(miss, np.zeros(3), method="lm").cost / len(rays))


def _pose(profile: Profile, rng: np.random.Generator, sizes: tuple[float, float]) -> np.ndarray:
    """The board anywhere in view, tilted by up to 45°, and a share of the image across."""
    angles, radii = profile.field
    x, y = rng.uniform(-0.9, 0.9, 2)
    aim = np.interp(math.hypot(x, y), radii, angles) * np.array([-y, x, 0]) / math.hypot(x, y)
    spin, heading = rng.uniform(0, 2 * np.pi, 2)
    tilt = np.radians(rng.uniform(10, 45)) * np.array([np.cos(heading), np.sin(heading), 0])
    half_view = min(np.interp(1, radii, angles), np.radians(60))
    distance = 1 / np.tan(half_view * rng.uniform(*sizes))
    aimed, tilted, spun = rotation(torch.tensor(np.stack([aim, tilt, [0, 0, spin]]))).numpy()
    return aimed @ np.column_stack([tilted @ spun, [0, 0, distance]])


def _moved(points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    return points @ pose[:, :3].T + pose[:, 3]


def _off_axis(points: np.ndarray) -> np.ndarray:
    return np.arctan2(np.hypot(points[..., 0], points[..., 1]), points[..., 2])
