"""Each command and each public call, at its usual size and at ten times that along one axis.

python -m benchmarks.commands [searches|photos|calls ...]

A command is timed whole, with the peak memory of all its processes.
"""

import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.board_photos import Camera, chessboard, poses
from benchmarks.free import drawn_space
from benchmarks.measure import measure

_SEARCHES = {"usual": (100, 27), "10× trials": (1000, 27), "10× steps": (100, 270)}
_ALBUMS = {
    "usual": (20, Camera(1152, 864), (9, 6)),
    "10× frames": (200, Camera(1152, 864), (9, 6)),
    "10× pixels": (20, Camera(3648, 2736), (9, 6)),
    "10× corners": (20, Camera(1152, 864), (29, 19)),
}


def searches() -> None:
    for size, (trials, steps) in _SEARCHES.items():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "free.toml").write_text(drawn_space("Free"))
            run = f"run free.toml --trials {trials} --steps {steps} --out out"
            replay = "replay out/results.parquet --metric loss"
            lines = "--help", f"{run} --dry-run", run, run, "show out", "report out", replay
            _time(folder, size, *lines, "rerun out best")


def photos() -> None:
    for size, (frames, camera, (columns, rows)) in _ALBUMS.items():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "in").mkdir()
            picture = chessboard(columns, rows)
            for i, (turn, place) in enumerate(poses(frames, spread=0.8, seed=5)):
                photo = camera.photograph(picture, (turn, place * (columns + 1) / 10), i)
                cv2.imwrite(f"{folder}/in/{i}.jpg", photo)
            board = f"in --board chessboard:{columns}x{rows}"
            lines = [f"detect {board}", f"calibrate {board} --out out"]
            if size != "10× corners":
                every = " ".join(f"in/{i}.jpg" for i in range(frames))
                lines += ["undistort out in --remove-vignetting", "export out --to maps"]
                lines += [f"vanish {every}"]
            if size == "usual":
                lines += ["export out --to opencv", "export out --to mrcal", "board", "synlens"]
            _time(folder, size, *lines)


def calls() -> None:
    from trainables.lens import LensTrainable
    from trainables.lens.recipes import begin
    from trainables.marker import MarkerTrainable, load_marker
    from trainables.nvpo import load_detector

    config = LensTrainable.Config(reduced=True, width=256)
    fit = begin(config, config.capture().training, 0)
    for _ in range(2):
        fit.step()
    lens = fit.bundle.lens.seen_at(fit.bundle.frames.pixels.flatten(0, 1))
    marker, detector, rng = load_marker(), load_detector(), np.random.default_rng(0)
    patches, _ = MarkerTrainable.Config().camera().photograph(marker.tile, 100, 9)
    for scale, camera in ((1, Camera(1152, 864)), (10, Camera(3648, 2736))):
        pixels = rng.uniform(0, 1023, (scale * 10**5, 2))
        photo = np.dstack([camera.photograph(chessboard(9, 6), next(poses(1)))] * 3)
        timed: dict[str, Callable[[], object]] = {
            "lens.project, 10⁵ points": partial(lens.project, lens.unproject(pixels)),
            "lens.unproject": partial(lens.unproject, pixels),
            "lens.trusted": partial(lens.trusted, pixels),
            "lens.vignetting": partial(lens.vignetting, pixels),
            "marker.locate, 100 patches": partial(marker.locate, patches.repeat(scale, 0)),
            "detector.detect, 1 megapixel": partial(detector.detect, photo, camera.matrix),
        }
        for name, call in timed.items():
            print(f"{scale}× {name}: {min(timeit.repeat(call, number=1, repeat=3)):.3f} s")


def _time(folder: str, size: str, *lines: str) -> None:
    for line in lines:
        cost = measure(
            sys.executable, "-m", "parfocal", *line.split(), folder=Path(folder), memory=True
        )
        print(f"{size}, {line[:60]}: {cost.wall:.2f} s, {cost.memory / 2**30:.2f} GiB", flush=True)


if __name__ == "__main__":
    parts = {"searches": searches, "photos": photos, "calls": calls}
    for part in sys.argv[1:] or parts:
        parts[part]()
