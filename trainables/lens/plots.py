"""The picture that goes with an exported lens."""

from dataclasses import replace

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from trainables.lens.frames import Frames
from trainables.lens.lens import Lens


def plot_fit(lens: Lens, split: str, frames: Frames, residuals: Tensor) -> Figure:
    """The error at each corner of `frames`, beside the shift that the network adds."""
    width, height = lens.size
    figure = Figure(figsize=(11, 1 + 4 * min(height / width, 1.5)), layout="constrained")
    errors, shifts = figure.subplots(1, 2, sharey=True)

    scatter_errors(errors, frames, residuals)
    errors.set_title(f"Error on {split} frames: {frames.rms(residuals):.2g} px RMS")

    pixels = lens.plane.grid(96).cpu()
    shift = (pixels - replace(lens, blocks=()).project(lens.unproject(pixels))).norm(dim=-1)
    if lens.active_blocks:
        mesh = shifts.pcolormesh(
            *(t.numpy() for t in (*pixels.unbind(-1), shift)),
            shading="gouraud",
            cmap="magma",
            vmin=0,
        )
        figure.colorbar(mesh, label="pixels")
    else:
        shifts.text(width / 2, height / 2, "None: it did not help on held-out frames", ha="center")
    shifts.set_title("Shift that the network adds")

    for plot in (errors, shifts):
        plot.set(xlim=(0, width), ylim=(height, 0), aspect="equal", xlabel="u")
    errors.set_ylabel("v")
    return figure


def scatter_errors(plot: Axes, frames: Frames, residuals: Tensor) -> None:
    """A dot at each corner, coloured by the length of its residual."""
    u, v = frames.pixels[frames.seen].cpu().T
    distance = residuals[frames.seen].norm(dim=-1).cpu()
    most = float(distance.quantile(0.99))
    dots = plot.scatter(u, v, min(20, 2e4 / len(u)), distance, vmin=0, vmax=most, lw=0)
    plot.figure.colorbar(dots, extend="max", label="pixels")
