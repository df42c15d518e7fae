"""A picture of the corners that were found, on a few of the photos."""

import math
from pathlib import Path

from matplotlib.figure import Figure

from trainables.calibration.album import Album
from trainables.photos import read_photo

_PHOTO_COUNT = 6
_COLUMN_COUNT = 3
_MAX_SIDE = 1000


def get_picture_path(corner_file: Path) -> Path:
    return corner_file.with_suffix(".detections.jpg")


def draw_detections(album: Album) -> Figure:
    """Each corner is coloured by its index, so that a wrong numbering shows."""
    width, height = album.size
    names = list(album.corners)
    count = min(_PHOTO_COUNT, len(names))
    row_count = math.ceil(count / _COLUMN_COUNT)
    size = 12, row_count * (0.3 + 4 * min(height / width, 1.4))
    figure = Figure(figsize=size, layout="constrained")
    stride = math.ceil(max(album.size) / _MAX_SIDE)
    for index in range(count):
        name = names[index * len(names) // count]
        plot = figure.add_subplot(row_count, _COLUMN_COUNT, index + 1)
        photo = read_photo(album.folder / name, upright=False)[::stride, ::stride]
        plot.imshow(photo, extent=(-0.5, width - 0.5, height - 0.5, -0.5))
        x, y, u, v = album.corners[name][:, :4].T
        order = y * (1 + x.max() - x.min()) + x
        plot.scatter(u, v, min(14, 2000 / len(u)), order, cmap="turbo", lw=0)
        plot.set_title(f"{name[-32:]}: {len(u)} corners", fontsize=9, parse_math=False)
        plot.set_axis_off()
    return figure
