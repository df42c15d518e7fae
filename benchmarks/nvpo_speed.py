"""Milliseconds for a 640×480 image on one core, beside the line baseline.

python -m benchmarks.nvpo_speed [PHOTO...]
"""

import sys
import time
from collections.abc import Callable

import cv2
import numpy as np
import torch

from trainables.geometry import centred_pinhole
from trainables.nvpo import load_detector
from trainables.nvpo.baseline import lines_and_ransac
from trainables.nvpo.comparison import METHODS
from trainables.nvpo.data.rendered import RenderedScenes
from trainables.nvpo.scene import Scene, to_grey
from trainables.photos import read_photo

CAMERA = centred_pinhole(550, 640, 480)


def main() -> None:
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    detector = load_detector()
    methods: dict[str, Callable[[np.ndarray], object]] = {
        "pipeline": lambda image: detector.detect(image, CAMERA),
        "unpolished": lambda image: detector.detect(image, CAMERA, polish=False),
        "baseline": lambda image: lines_and_ransac(Scene(to_grey(image), CAMERA)),
    }
    photos = [read_photo(path) for path in sys.argv[1:]] or [
        np.dstack([RenderedScenes("test", 40, 640)[i].image[80:560]] * 3) for i in range(40)
    ]
    images = [cv2.resize(photo, (640, 480), interpolation=cv2.INTER_AREA) for photo in photos]
    detector.detect(images[0], CAMERA)  # The first call builds the voting matrices.

    times: dict[str, list[float]] = {name: [] for name in methods}
    for image in images:
        for name, method in methods.items():
            began = time.perf_counter()
            method(image)
            times[name].append(1e3 * (time.perf_counter() - began))
    for name, taken in times.items():
        median, ratio = np.median(taken), np.median(taken) / np.median(times["baseline"])
        print(f"{METHODS[name]:<20} {median:5.1f} ms, slowest {max(taken):5.1f}, {ratio:.2f}×")


if __name__ == "__main__":
    main()
