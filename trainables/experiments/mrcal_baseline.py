"""The second peer for the lens: mrcal's splined model, fitted by mrcal."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from trainables.lens import Lens, poses
from trainables.lens.frames import Frames

try:
    import mrcal
except ImportError as error:
    raise ImportError("this peer needs `pip install --no-deps mrcal numpysane`.") from error

_KNOTS = (8, 12, 16, 24)


class Spline(NamedTuple):
    model: str
    values: np.ndarray
    warp: np.ndarray

    def project(self, points: np.ndarray) -> np.ndarray:
        return mrcal.project(np.ascontiguousarray(points), self.model, self.values)


class Lattice:
    """The board as mrcal wants it: a full grid that holds the corners of all these frames."""

    def __init__(self, *frames: Frames) -> None:
        board = np.concatenate([some.board.flatten(0, 1).numpy() for some in frames])
        self.origin = board.min(0)
        self.spacing = np.diff(np.unique(board[:, 0].round(9))).min()
        self.width, self.height, _ = map(int, self._cells(board).max(0) + 1)

    def observe(self, frames: Frames, lens: Lens) -> tuple[np.ndarray, np.ndarray]:
        """(frames, height, width, 3) pixels and weights, and (frames, 6) poses."""
        seen = np.full((len(frames), self.height, self.width, 3), -1.0)
        x, y, _ = np.moveaxis(self._cells(frames.board.numpy()), 2, 0)
        seen[np.arange(len(frames))[:, None], y, x] = np.insert(frames.pixels.numpy(), 2, 1, 2)
        found = poses.locate(lens, frames).numpy()
        turns = Rotation.from_matrix(found[..., :3]).as_rotvec()
        return seen, np.hstack([turns, found[..., 3] + found[..., :3] @ self.origin])

    def cost(self, spline: Spline, corners: np.ndarray, pose: np.ndarray) -> float:
        """One frame's sum of squares when only its pose is fitted."""
        there = corners[..., 2] > 0
        shape = mrcal.ref_calibration_object(
            self.width, self.height, self.spacing, calobject_warp=spline.warp
        )

        def miss(pose: np.ndarray) -> np.ndarray:
            points = mrcal.transform_point_rt(pose, shape[there])
            return (spline.project(points) - corners[there][:, :2]).ravel()

        return 2 * least_squares(miss, pose, method="lm").cost

    def _cells(self, board: np.ndarray) -> np.ndarray:
        return ((board - self.origin) / self.spacing).round().astype(int)


def best_mrcal(training: Frames, test: Frames, lens: Lens, *, warp: bool) -> float:
    """The lowest RMS on `test` of any layout of knots. The choice on `test` favours mrcal."""
    lattice = Lattice(training, test)
    held_out = list(zip(*lattice.observe(test, lens), strict=True))
    splines = fit_mrcal(training, lattice, lens, warp=warp)
    least = min(sum(lattice.cost(spline, *frame) for frame in held_out) for spline in splines)
    return math.sqrt(least / int(test.seen.sum()))


def fit_mrcal(
    frames: Frames, lattice: Lattice, lens: Lens, *, warp: bool, densities: Sequence[int] = _KNOTS
) -> Iterator[Spline]:
    """Two for each number of knots across. `lens` only seeds the poses and the focal length."""
    seen, start = lattice.observe(frames, lens)

    def fit(model: str, values: np.ndarray, start: np.ndarray, *, core: bool) -> dict[str, Any]:
        problem = {
            "lensmodel": model,
            "intrinsics": values[None].copy(),
            "rt_cam_ref": np.zeros((0, 6)),
            "rt_ref_frame": start.copy(),
            "observations_board": seen.copy(),
            "indices_frame_camintrinsics_camextrinsics": np.int32(
                [(frame, 0, -1) for frame in range(len(seen))]
            ),
            "imagersizes": np.int32([frames.size]),
            "calobject_warp": np.zeros(2),
            "calibration_object_spacing": lattice.spacing,
            "do_optimize_intrinsics_core": core,
            "do_optimize_intrinsics_distortions": True,
            "do_optimize_frames": True,
            "do_optimize_calobject_warp": warp and not core,
            "do_apply_regularization": True,
            "do_apply_outlier_rejection": False,
        }
        mrcal.optimize(**problem)
        return problem

    plain = fit(
        "LENSMODEL_STEREOGRAPHIC", lens.matrix[[0, 1, 0, 1], [0, 1, 2, 2]], start, core=True
    )
    edge = max(frames.size) / 2 / plain["intrinsics"][0, 0]
    for knots, share in itertools.product(densities, (0.8, 1)):
        rows = max(math.ceil(knots * frames.size[1] / frames.size[0]), 4)
        fov = math.degrees(4 * math.atan(share * edge / 2))
        model = f"LENSMODEL_SPLINED_STEREOGRAPHIC_order=3_Nx={knots}_Ny={rows}_fov_x_deg={fov:.0f}"
        values = np.append(plain["intrinsics"][0], np.zeros(2 * knots * rows))
        problem = fit(model, values, plain["rt_ref_frame"], core=False)
        yield Spline(model, problem["intrinsics"][0], problem["calobject_warp"])
