"""The pictures of a calibration."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from trainables.calibration.assessment import Assessment
from trainables.lens.lens import Lens
from trainables.lens.plots import scatter_errors

_MOST_NAMED = 40
_DIRECTION_CELLS = 14
_MIN_CORNERS_PER_CELL = 3
_MAX_ARROWS = 3000


def across_the_image(assessment: Assessment) -> Figure:
    """The held-out residuals and the coverage, beside the uncertainty."""
    lens, frames = assessment.bundle.lens, assessment.bundle.frames
    width, height = lens.size
    figure = Figure(figsize=(12, 1 + 4.4 * min(height / width, 1.4)), layout="constrained")
    errors, doubts = figure.subplots(1, 2, sharey=True)

    scatter_errors(errors, frames, assessment.residuals)
    errors.set(title="Coverage, and the held-out error of each corner", ylabel="v")

    grid = lens.plane.grid(64)
    doubt = assessment.uncertainty(grid).clamp(1e-3, 10).numpy()
    scale = LogNorm(doubt.min(), max(doubt.max(), 4 * doubt.min()))
    x, y = grid.numpy().transpose(2, 0, 1)
    mesh = doubts.pcolormesh(x, y, doubt, shading="gouraud", cmap="YlOrRd", norm=scale)
    bar = figure.colorbar(mesh, label="pixels", ticks=LogLocator(subs=(1, 2, 5)), format="%g")
    bar.ax.yaxis.set_minor_formatter(NullFormatter())
    doubts.set_title("Uncertainty of a projection")
    for plot in (errors, doubts):
        _shade_untrusted(plot, lens)
        plot.set(xlim=(0, width), ylim=(height, 0), aspect="equal", xlabel="u")
    return figure


def draw_residual_directions(assessment: Assessment) -> Figure:
    """The held-out residuals as arrows. A pattern in their local means is an error of the model."""
    frames = assessment.bundle.frames
    width, height = frames.size
    pixels, residuals = (t[frames.seen].numpy() for t in (frames.pixels, assessment.residuals))
    cell_size = max(width, height) / _DIRECTION_CELLS
    _, cells, counts = np.unique(
        pixels // cell_size, axis=0, return_inverse=True, return_counts=True
    )
    sums = np.zeros((len(counts), 4))
    np.add.at(sums, cells, np.hstack([pixels, residuals]))
    means = (sums / counts[:, None])[counts >= _MIN_CORNERS_PER_CELL]

    figure = Figure(figsize=(9, 1 + 8 * min(height / width, 1.4)), layout="constrained")
    plot, rms = figure.subplots(), max(assessment.metrics["held_out_rms"], 1e-3)
    style: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 2 * rms / cell_size}
    corners = np.hstack([pixels, residuals])[:: 1 + len(pixels) // _MAX_ARROWS]
    arrows = plot.quiver(*corners.T, color="#a9b4c2", width=0.0012, label="A corner", **style)
    plot.quiver(*means.T, color="#d9480f", width=0.004, label="The local mean", **style)
    plot.quiverkey(arrows, 0.9, 1.02, rms, f"{rms:.2f} px", labelpos="W", color="black")
    plot.set_title("From the detected to the projected corner", loc="left")
    plot.set(xlim=(0, width), ylim=(height, 0), aspect="equal", xlabel="u", ylabel="v")
    plot.legend(loc="lower right", fontsize=8)
    return figure


def by_frame(assessment: Assessment) -> Figure:
    frames = assessment.bundle.frames
    errors = (frames.squared(assessment.residuals) / frames.seen.sum(1)).sqrt().numpy()
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    plot = figure.subplots()
    plot.bar(range(len(frames)), errors, color="#2c6fad")
    plot.axhline(assessment.metrics["held_out_rms"], color="#d9480f", label="All frames")
    named = np.sort(errors.argsort()[-_MOST_NAMED:])
    names = [frames.names[i] for i in named]
    names = [name if len(name) < 20 else "…" + name[-18:] for name in names]
    plot.set_xticks(named, names, rotation=45, ha="right", fontsize=8, parse_math=False)
    plot.set(title="Held-out error of each frame", ylabel="pixels, RMS")
    plot.legend()
    return figure


def vignetting(lens: Lens) -> Figure:
    width, height = lens.size
    figure = Figure(figsize=(6.5, 1 + 4.4 * min(height / width, 1.4)), layout="constrained")
    plot, grid = figure.subplots(), lens.plane.grid(64)
    x, y = grid.numpy().transpose(2, 0, 1)
    mesh = plot.pcolormesh(x, y, lens.vignetting(grid).numpy(), shading="gouraud", cmap="cividis")
    figure.colorbar(mesh, label="pixel value, relative to the optical centre's")
    _shade_untrusted(plot, lens)
    plot.set(xlim=(0, width), ylim=(height, 0), aspect="equal", xlabel="u", ylabel="v")
    return figure


def _shade_untrusted(plot: Axes, lens: Lens) -> None:
    grid = lens.plane.grid(400)
    x, y = grid.numpy().transpose(2, 0, 1)
    plot.contourf(x, y, ~lens.trusted(grid).numpy(), [0.5, 2], colors="none", hatches=["/"])
