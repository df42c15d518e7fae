"""What a winner leaves: the detector, its scores and two pictures."""

import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from trainables.nvpo.comparison import METHODS, compare
from trainables.nvpo.data.photos import Split
from trainables.nvpo.data.splits import scenes
from trainables.nvpo.detector import Detector
from trainables.nvpo.drawing import draw
from trainables.nvpo.metrics import angle_accuracy, errors_to_nearest, summarize
from trainables.nvpo.network import Network
from trainables.nvpo.scene import Scene

_SHOWN_ITERATIONS = (0, 1, 2, 4, 8)


def export(network: Network, folder: Path) -> None:
    """Scores are on the test scenes, or on the validation scenes of a data set that has none."""
    folder.mkdir(parents=True, exist_ok=True)
    detector = Detector(network)
    detector.save(folder)

    split: Split = "test" if len(scenes(network.config, "test")) else "validation"
    held_out = scenes(network.config, split)
    errors = compare(detector, (held_out[i] for i in range(len(held_out))))
    metrics = {
        f"{split}_{method}_{name}": value
        for method in METHODS
        for name, value in summarize(errors[method]).items()
    }
    (folder / "metrics.json").write_text(json.dumps(metrics, indent=2) + "\n")
    plot_accuracy(errors, split).savefig(folder / "accuracy.png")
    shown = [held_out[i] for i in range(min(len(held_out), 4))]
    plot_iterations(detector, shown).savefig(folder / "iterations.png")


def plot_accuracy(errors: dict[str, np.ndarray], split: str) -> Figure:
    """The cumulative error curves, under which AA is the area."""
    figure = Figure(figsize=(11, 4.4), layout="constrained")
    for plot, limit in zip(figure.subplots(1, 2, sharey=True), (0.5, 5), strict=True):
        for method, name in METHODS.items():
            label = f"{name}: {angle_accuracy(errors[method], limit):.3f}"
            plot.ecdf(errors[method], label=label, ls="--" if method == "baseline" else "-")
        plot.set(xlim=(0, limit), ylim=(0, 1), xlabel="Angle error in degrees")
        plot.legend(title=f"AA@{limit}°", loc="lower right")
        plot.grid(alpha=0.3)
    figure.axes[0].set_ylabel("Share of true directions")
    figure.suptitle(f"Angle accuracy on {len(errors['pipeline'])} {split} directions")
    return figure


def plot_iterations(detector: Detector, shown: list[Scene]) -> Figure:
    """The supplement's Figure 2: a row for each scene, from its proposals to eight iterations."""
    aspect = max(scene.image.shape[0] / scene.image.shape[1] for scene in shown)
    figure = Figure(figsize=(15, len(shown) * (2.45 * min(aspect, 2) + 0.3)), layout="constrained")
    for scene, row in zip(shown, figure.subplots(len(shown), 6, squeeze=False), strict=True):
        image = np.dstack([scene.image] * 3)
        path, _ = detector.trace(scene, max(len(scene.directions), 1), max(_SHOWN_ITERATIONS))
        row[0].imshow(image)
        row[0].set_title("Input", size=10)
        for plot, t in zip(row[1:], _SHOWN_ITERATIONS, strict=True):
            plot.imshow(draw(image, scene.camera, path[t]))
            errors = ", ".join(
                f"{e:.2f}°" for e in errors_to_nearest(scene.directions, path[t])[:3]
            )
            plot.set_title(f"{f'T = {t}' if t else 'Proposals'}: {errors}", size=10)
    for plot in figure.axes:
        plot.set_axis_off()
    return figure
