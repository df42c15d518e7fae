"""`parfocal calibrate` on corner files with test frames, beside OpenCV and mrcal at their best.

With no file, it compares the intrinsics' standard deviations with repeated synthetic captures.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import torch

from trainables.calibration.trainable import CalibrationConfig, CalibrationTrainable
from trainables.experiments.mrcal_baseline import best_mrcal
from trainables.experiments.opencv_baseline import best_opencv
from trainables.geometry import pinhole
from trainables.lens import load_lens
from trainables.lens.corner_file import corner_files, read_corners

CAPTURE_COUNT = 20
SIZE = (1280, 800)
INTRINSICS = {"fx": 800.0, "fy": 800.0, "cx": 650.0, "cy": 390.0}
CAMERAS = {
    "barrel": ([-0.25, 0.08, 5e-4, -3e-4], 1.0),
    "little distortion": ([0.02, 0, 0, 0], 1.0),
    "barrel, stretched print": ([-0.25, 0.08, 5e-4, -3e-4], 1.01),
}
"""OpenCV's distortion coefficients, and the board's aspect ratio."""


def write_capture(path: Path, distortion: list[float], aspect: float, seed: int) -> None:
    """Write 12 random views of 9 × 7 corners, with 0.2 px of noise on each coordinate."""
    rng, matrix = np.random.default_rng(seed), pinhole(*INTRINSICS.values())
    board = np.stack(np.meshgrid(np.arange(-4.0, 5), np.arange(-3.0, 4), [0.0]), -1).reshape(-1, 3)
    printed, corners = board * [aspect, 1, 1], {}
    for frame in range(12):
        pose = rng.uniform(-1, 1, 3) * [0.6, 0.6, 0.3], rng.uniform([-4, -2, 11], [4, 2, 14])
        pixels = cv2.projectPoints(printed, *pose, matrix, np.array(distortion))[0][:, 0]
        pixels = pixels + rng.normal(0, 0.2, pixels.shape)
        is_visible = ((pixels > 0) & (pixels < np.subtract(SIZE, 1))).all(1)
        corners[f"view{frame}"] = np.hstack([board[:, :2], pixels])[is_visible]
    for file, text in corner_files(path, corners, SIZE, "square").items():
        file.write_text(text)


def report_std_accuracy() -> None:
    """Print the RMS of error / standard deviation, which is 1 for an exact estimate."""
    for name, (distortion, aspect) in CAMERAS.items():
        z_scores = []
        for seed in range(CAPTURE_COUNT):
            with tempfile.TemporaryDirectory() as directory:
                config = CalibrationConfig(data=Path(directory, "corners.csv"))
                write_capture(config.data, distortion, aspect, seed)
                device = torch.device("cpu")
                assessment = CalibrationTrainable(config, seed=0, device=device, steps=1).assess()
            errors = assessment.bundle.parameters[:4].numpy() - list(INTRINSICS.values())
            z_scores.append(errors / list(assessment.intrinsics_std.values()))
        rms, coverage = np.sqrt(np.mean(np.square(z_scores), 0)), np.mean(np.abs(z_scores) < 2)
        ratios = ", ".join(f"{key} {value:.2f}" for key, value in zip(INTRINSICS, rms, strict=True))
        print(f"{name}: {ratios}; {coverage:.0%} within two standard deviations", flush=True)


def main() -> None:
    torch.set_num_threads(1)
    if not sys.argv[1:]:
        report_std_accuracy()
        return
    ratios = []
    for file in (Path(argument).resolve() for argument in sys.argv[1:]):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "parfocal", "calibrate", str(file), "--json"]
            found = json.loads(subprocess.check_output(command, cwd=folder))
            lens, metrics = load_lens(Path(folder, found["lens"])), found["metrics"]
        nominal = metrics["test_rms"]
        learned = metrics.get("test_rms_learned_board", nominal)
        capture = read_corners(file)
        opencv, model = best_opencv(capture.training, capture.test)
        flat, bent = (
            best_mrcal(capture.training, capture.test, lens, warp=w) for w in (False, True)
        )
        ratios.append(opencv / learned)
        print(
            f"{file.stem}: nominal board {nominal:.3f} px, OpenCV {opencv:.3f} ({model}), mrcal "
            f"{flat:.3f}; learned board {learned:.3f}, mrcal with its warp {bent:.3f}",
            flush=True,
        )
    print(f"With the learned board, {statistics.geometric_mean(ratios):.2f}× below OpenCV.")


if __name__ == "__main__":
    main()
