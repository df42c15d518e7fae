"""The exported lens on test frames, beside OpenCV's best model.

It takes corner files with test frames or, with none, a seeded sample of plain Lensfun lenses.
"""

import json
import random
import sys
import tempfile
from pathlib import Path

import torch

from trainables.experiments.opencv_baseline import best_opencv
from trainables.lens import LensTrainable
from trainables.lens.config import LensConfig
from trainables.lens.synlens import profiled_lenses

STEPS = 4


def exported_rms(config: LensConfig) -> float:
    trainable = LensTrainable(config, seed=0, device=torch.device("cpu"), steps=STEPS)
    for _ in range(STEPS):
        trainable.step()
    with tempfile.TemporaryDirectory() as folder:
        trainable.export(Path(folder))
        return json.loads(Path(folder, "metrics.json").read_text())["test_rms"]


def lensfun_sample() -> dict[str, LensConfig]:
    """Six rectilinear lenses and two fisheyes."""
    lenses, rng = profiled_lenses(), random.Random(0)
    plain = sorted(name for name, lens in lenses.items() if lens.type.name == "RECTILINEAR")
    names = rng.sample(plain, 6) + rng.sample(sorted(lenses.keys() - plain), 2)
    return {name: LensConfig(lens=name, glass=0) for name in names}


def main() -> None:
    torch.set_num_threads(1)
    files = {Path(file).stem: LensConfig(data=Path(file)) for file in sys.argv[1:]}
    for name, config in (files or lensfun_sample()).items():
        ours = exported_rms(config)
        capture = config.capture()
        peer, model = best_opencv(capture.training, capture.test)
        print(
            f"{name}: {ours:.3g} px, OpenCV {peer:.3g} px ({model}), ratio {ours / peer:.3g}",
            flush=True,
        )


if __name__ == "__main__":
    main()
