"""Seconds for `parfocal calibrate` on rendered photos, and for its lens on a million points."""

import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import cv2
import numpy as np

from benchmarks.board_photos import Camera, chessboard, poses
from trainables.lens import Lens, load_lens

_CAMERA = Camera(1152, 864)
_PEER = """
import glob, cv2, numpy as np
board = np.indices((1, 6, 9))[::-1].reshape(3, -1).T.astype("f4")
seen = []
for path in glob.glob("*.jpg"):
    photo = cv2.imread(path, cv2.IMREAD_GRAYSCALE)
    found, corners = cv2.findChessboardCorners(photo, (9, 6))
    if found:
        seen.append(cv2.cornerSubPix(photo, corners, (11, 11), (-1, -1), (3, 30, 1e-3)))
cv2.calibrateCamera([board] * len(seen), seen, photo.shape[::-1], None, None)
"""


def calibrate(photos: int) -> Lens:
    with tempfile.TemporaryDirectory() as folder:
        for i, pose in enumerate(poses(photos)):
            cv2.imwrite(f"{folder}/{i}.jpg", _CAMERA.photograph(chessboard(9, 6), pose, i))
        ours = "-m", "parfocal", "calibrate", ".", "--board", "chessboard:9x6", "--out", "out"
        seconds = []
        for arguments in (ours, ("-c", _PEER)):
            began = time.perf_counter()
            subprocess.run(
                [sys.executable, *arguments], cwd=folder, check=True, capture_output=True
            )
            seconds.append(time.perf_counter() - began)
        print(
            "{} photos: {:.1f} s, OpenCV's tutorial {:.1f} s".format(photos, *seconds), flush=True
        )
        return load_lens(Path(folder, "out"))


def map_points(lens: Lens) -> None:
    pixels = np.random.default_rng(0).uniform(0, lens.size, (10**6, 2))
    rays, k, d = lens.unproject(pixels), _CAMERA.matrix, _CAMERA.distortion
    pairs = {
        "project": (lambda: lens.project(rays), lambda: _CAMERA.project(rays)),
        "unproject": (lambda: lens.unproject(pixels), lambda: cv2.undistortPoints(pixels, k, d)),
    }
    for name, calls in pairs.items():
        ours, peer = (min(timeit.repeat(call, number=1, repeat=5)) for call in calls)
        print(f"{name}: {ours:.3f} s, OpenCV {peer:.3f} s")
    plane = cv2.undistortPoints(pixels, k, d).reshape(-1, 2)
    trips = lens.project(rays), _CAMERA.project(np.insert(plane, 2, 1, axis=1))
    print("round trip: {:.1g} px, OpenCV {:.1g} px".format(*(abs(t - pixels).max() for t in trips)))


if __name__ == "__main__":
    calibrate(200)
    map_points(calibrate(20))
