"""What the pixels add to a calibration, on rendered photos and on real ones.

python -m benchmarks.photometric chain      the learned board, beside a chessboard and OpenCV
python -m benchmarks.photometric step       corners that are 0.5 px off, with and without the step
python -m benchmarks.photometric recipes    CPU time for `fast` to reach where `paper` ends
python -m benchmarks.photometric real DIR BOARD ...    held-out error with and without the step
"""

import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from trainables.experiments.opencv_baseline import fit_opencv
from trainables.lens import Lens, LensTrainable, load_lens
from trainables.lens.averaging import fit_parametric
from trainables.lens.frames import Capture
from trainables.lens.photometric.patterns import Kind, pattern_of
from trainables.lens.photometric.refinement import refine
from trainables.lens.photometric.rendering import Photos
from trainables.lens.photometric.vignetting import fit_vignetting
from trainables.lens.screening import screen
from trainables.lens.synlens import SIDE, Profile, Scene, Target
from trainables.lens.synlens.studio import Studio

LENSES = (
    "Canon EF 24mm f/2.8",
    "Canon EF 24-105mm f/4L IS USM",
    "Nikon AF-S DX Zoom-Nikkor 18-55mm f/3.5-5.6G VR",
    "Samyang 12mm f/2.8 Fish-Eye ED AS NCS",
)
VIEWS, SEED = 27, 1
"""21 are photographed. The true error is taken where the other six have corners."""
_CHESSBOARD = 19, 13
"""Inner corners, for as many squares as the learned board has tiles."""


def chain() -> None:
    ratios = []
    for name in LENSES:
        learned, chess = _scene(name, "learned"), _scene(name, "chessboard")
        with tempfile.TemporaryDirectory() as folder:
            for view in _photographed(learned):
                cv2.imwrite(f"{folder}/{view}.png", _studio(learned).photograph(view))
            _parfocal(folder, "calibrate", ".", "--board", "learned", "--out", "out")
            lens = load_lens(Path(folder, "out"))
        # Both are judged where the chessboard has been, which is the smaller part of the image.
        ours, peer = chess.true_error(lens.project), _opencv(chess)
        ratios.append(peer / ours)
        off = _vignetting_error(lens, learned)
        print(f"{name}: {ours:.4f} px, OpenCV {peer:.4f}; vignetting within {off:.2%}", flush=True)
    print(f"{statistics.geometric_mean(ratios):.1f}× below chessboard + OpenCV.")


def step() -> None:
    kinds: tuple[Kind, ...] = "chessboard", "charuco", "learned"
    for name, kind in ((name, kind) for name in LENSES for kind in kinds):
        scene = _scene(name, kind)
        screening = screen(scene.capture(noise=0.5 / math.sqrt(2)).training)
        photos = Photos(pattern_of(kind), _studio(scene).photograph)
        refined = refine(screening.lens, screening.kept, photos)
        before, after = (
            scene.true_error(fit_parametric(frames).lens.project)
            for frames in (screening.kept, refined.frames)
        )
        found = fit_vignetting(refined)
        assert found
        lens = Lens(screening.lens.size, screening.lens.base, falloff=found.falloff)
        off = _vignetting_error(lens, scene)
        print(f"{name}, {kind}: {before:.3f} to {after:.4f} px; vignetting {off:.2%}", flush=True)


def recipes() -> None:
    def train(enough: Callable[[int, float], bool], **settings: Any) -> tuple[float, float]:
        began, config = time.process_time(), LensTrainable.Config(**settings)
        trainable = LensTrainable(config, seed=0, device=torch.device("cpu"), steps=50)
        steps = 1
        while not enough(steps, rms := trainable.step()["rms"]):
            steps += 1
        return time.process_time() - began, rms

    slow, target = train(lambda steps, _: steps == 50, recipe="paper")
    fast, reached = train(lambda steps, rms: rms <= target or steps == 50)
    print(f"paper: {target:.3f} px in {slow:.0f} s; fast: {reached:.3f} px in {fast:.1f} s")
    print(f"{slow / fast:.0f}× less CPU time")


def real(*arguments: str) -> None:
    for photos, board in zip(arguments[::2], arguments[1::2], strict=True):
        given = str(Path(photos).resolve()), "--board", board
        with tempfile.TemporaryDirectory() as folder:
            _parfocal(folder, "detect", *given)
            before = _parfocal(folder, "calibrate", "corners.csv")["metrics"]
            after = _parfocal(folder, "calibrate", *given)["metrics"]
        changes = (f"{key} {before[key]:.3f} to {after[key]:.3f}" for key in before if key in after)
        print(f"{Path(photos).name}:", ", ".join(changes), flush=True)


def _scene(name: str, kind: Kind) -> Scene:
    target = Target.of(kind, *(_CHESSBOARD if kind == "chessboard" else (20, 14)))
    return Scene(Profile.look_up(name), target, seed=SEED, views=VIEWS, whole=kind == "chessboard")


_studio = cache(Studio)


def _photographed(scene: Scene) -> list[str]:
    return [view for view in scene.poses if view not in scene.test]


def _opencv(scene: Scene) -> float:
    """The best of its models, on corners as detected or refined in one of three windows."""
    found: dict[int, dict[str, np.ndarray]] = {0: {}, 3: {}, 5: {}, 8: {}}
    criteria = cv2.TERM_CRITERIA_COUNT + cv2.TERM_CRITERIA_EPS, 50, 1e-4
    board = np.insert(scene.target.cells, 2, 0, axis=1)
    for view in _photographed(scene):
        photo = _studio(scene).photograph(view)
        flags = cv2.CALIB_CB_ACCURACY | cv2.CALIB_CB_EXHAUSTIVE
        whole, corners = cv2.findChessboardCornersSB(photo, _CHESSBOARD, flags=flags)
        for window, views in found.items() if whole else ():
            pixels = corners.copy()
            if window:
                pixels = cv2.cornerSubPix(photo, pixels, (window, window), (-1, -1), criteria)
            views[view] = np.hstack([board, pixels.reshape(-1, 2)])
    captures = (Capture.split(views, set(), (SIDE, SIDE)) for views in found.values())
    models = (model for c in captures for model in fit_opencv(c.training, [scene.matrix]))
    return min(scene.true_error(model.through) for model in models)


def _vignetting_error(lens: Lens, scene: Scene) -> float:
    """The worst at any corner that was photographed."""
    pixels = np.concatenate([scene.corners[view][:, 2:] for view in _photographed(scene)])
    return float(np.abs(lens.vignetting(pixels) / _studio(scene).vignetting(pixels) - 1).max())


def _parfocal(folder: str, *arguments: str) -> dict[str, Any]:
    command = [sys.executable, "-m", "parfocal", *arguments, "--json"]
    return json.loads(subprocess.check_output(command, cwd=folder, stderr=subprocess.DEVNULL))


if __name__ == "__main__":
    torch.set_num_threads(1)
    parts: dict[str, Callable[..., None]] = {"chain": chain, "step": step, "recipes": recipes}
    for part in sys.argv[1:2] or parts:
        (parts | {"real": real})[part](*sys.argv[2:])
