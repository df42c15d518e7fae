"""A detector's accuracy on rendered test scenes, and on any folders with a labels.csv.

python -m benchmarks.nvpo_accuracy [--model BEST] [FOLDER...]
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from trainables.nvpo import Detector, load_detector
from trainables.nvpo.batches import Examples
from trainables.nvpo.comparison import METHODS, compare
from trainables.nvpo.data.labels import labelled_folder
from trainables.nvpo.data.rendered import RenderedScenes
from trainables.nvpo.metrics import RECALLED, errors_to_nearest, summarize
from trainables.nvpo.scene import Scene, back_project, unit
from trainables.nvpo.validation import validate

SCENES = 300


def row(name: str, scores: dict[str, float]) -> None:
    print(f"  {name:<22}" + "  ".join(f"{key} {value:.3f}" for key, value in scores.items()))


def misjudged(scene: Scene, factor: float) -> Scene:
    """The same image and points under a focal length that is wrong by this factor."""
    camera = scene.camera @ np.diag([factor, factor, 1])
    points = scene.directions @ scene.camera.T
    return Scene(scene.image, camera, unit(back_project(camera, points[:, :2] / points[:, 2:])))


def recall(detector: Detector, scenes: Iterable[Scene]) -> dict[str, float]:
    found = [(scene.directions, detector.trace(scene, iterations=0)[0][0]) for scene in scenes]
    return {
        f"top {count}": float(
            np.mean(np.concatenate([errors_to_nearest(t, p[:count]) for t, p in found]) < RECALLED)
        )
        for count in (6, 3)
    }


def table(title: str, detector: Detector, scenes: Iterable[Scene]) -> None:
    print(f"{title}, on the three highest scores")
    for method, errors in compare(detector, scenes).items():
        row(METHODS[method], summarize(errors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--model")
    args = parser.parse_args()
    detector = load_detector(args.model)

    print(f"The search's score on {SCENES} test scenes at 384 px: the NVPO from 4.28° off")
    examples = Examples(RenderedScenes("test", SCENES, 384), detector.network.config)
    row("Network, unpolished", validate(detector.network, examples))

    square, oblique = (
        [RenderedScenes("test", SCENES, 512, share)[i] for i in range(SCENES)] for share in (0, 1)
    )
    print(f"True directions within {RECALLED}° of a proposal, {SCENES} scenes at 512 px")
    row("Manhattan", recall(detector, square))
    row("Not Manhattan", recall(detector, oblique))
    for factor in (0.7, 1.3):
        row(f"Focal length × {factor}", recall(detector, (misjudged(s, factor) for s in square)))
    table("Manhattan scenes at 512 px", detector, square)
    table("Other scenes at 512 px", detector, oblique)
    for folder in args.folders:
        photos = labelled_folder(folder)
        table(str(folder), detector, (photos[i] for i in range(len(photos))))


if __name__ == "__main__":
    main()
