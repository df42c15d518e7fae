"""A board on paper, true to scale, and on a screen."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from trainables.marker.board import FOOTER_MM, MARGIN_MM, MOST_TILES, Board, fit_board
from trainables.marker.pattern import PRINTED
from trainables.marker.tags import MODULES_PER_TILE

_MM_PER_INCH = 25.4
_MOST_PIXELS = 5000
"""Along a picture's side."""
_SCREEN_TILES = 16
"""Along a screen's shorter side, at least."""


def write_pdf(
    path: Path, board: Board, tile: np.ndarray, tile_mm: float, paper: tuple[float, float]
) -> None:
    """A page of `paper` millimetres, with a ruler that shows whether the printer scaled it."""
    width, height = paper
    figure = Figure(figsize=(width / _MM_PER_INCH, height / _MM_PER_INCH))
    page = figure.add_axes((0, 0, 1, 1))
    page.set_axis_off()
    across, down = (tile_mm * side / 2 for side in board.size)
    x, y = width / 2, (height + FOOTER_MM) / 2
    # One picture and not one for each tile, as a printer snaps each picture to its own dots.
    extent = x - across, x + across, y - down, y + down
    page.imshow(_sharpest(board, tile), extent=extent, interpolation="none", aspect="auto")

    length = min(100, int(width - 2 * MARGIN_MM) // 10 * 10)
    marks, left, base = np.arange(length + 1), x - length / 2, MARGIN_MM + 5
    heights = 1.2 + 0.8 * (marks % 5 == 0) + 1.2 * (marks % 10 == 0)
    page.vlines(left + marks, base, base + heights, "black", linewidth=0.3)
    page.hlines(base, left, left + length, "black", linewidth=0.3)
    caption = (
        f"Print at 100%: the ruler is {length} mm. "
        f"Parfocal board, {board.columns}×{board.rows} tiles of {tile_mm:g} mm."
    )
    page.text(x, MARGIN_MM + 1, caption, ha="center", size=min(8, width / 20))
    page.set(xlim=(0, width), ylim=(0, height))
    figure.savefig(path, format="pdf", metadata={"CreationDate": None})


def screen_picture(board: Board, tile: np.ndarray) -> Image.Image:
    """The board that the page holds, with a white border."""
    picture = _sharpest(board, tile)
    return ImageOps.expand(
        Image.fromarray(picture), round(len(picture) / board.size[1] / 2), "white"
    )


def full_screen_picture(screen: tuple[int, int], tile: np.ndarray) -> Image.Image:
    """A board of its own that fills a screen pixel for pixel, so that no viewer resamples it."""
    module = max(
        4,
        min(screen) // (MODULES_PER_TILE * (_SCREEN_TILES + 1)),
        -(-max(screen) // (MODULES_PER_TILE * MOST_TILES)),
    )
    picture = fit_board(*screen, MODULES_PER_TILE * module).draw(tile, module)
    canvas = Image.new("RGB", screen, "white")
    corner = (screen[0] - picture.shape[1]) // 2, (screen[1] - picture.shape[0]) // 2
    canvas.paste(Image.fromarray(picture), corner)
    return canvas


def _sharpest(board: Board, tile: np.ndarray) -> np.ndarray:
    return board.draw(tile, int(min(PRINTED, _MOST_PIXELS / max(board.size))) // MODULES_PER_TILE)
