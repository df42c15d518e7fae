"""A board of tiles and tags: its picture, and the tile size that suits a paper and a camera."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from trainables.marker.tags import MODULES_PER_TILE, PER_SIDE, SPACING, draw_tag

FEWEST_TILES, MOST_TILES = 6, SPACING * PER_SIDE
"""Along a side."""
FEWEST_PIXELS, BEST_PIXELS = 16, 32
"""Across a tile, seen head-on. The best leaves room for tilt and for stepping back."""
SMALLEST_MM, USUAL_MM = 3.0, 12.5
MARGIN_MM, FOOTER_MM = 8.0, 12.0
"""Of paper around the board, which printers cannot reach, and under it, for the ruler."""

_RIM = 2 / MODULES_PER_TILE
"""Tiles that the pattern adds to a side: it goes on past the outer tiles, as their windows do."""


@dataclass(frozen=True)
class Board:
    columns: int
    rows: int

    @property
    def size(self) -> tuple[float, float]:
        """The picture's width and height in tiles."""
        return self.columns + _RIM, self.rows + _RIM

    @property
    def keypoints(self) -> int:
        return self.columns * self.rows - 4 * len(_tags(self.columns)) * len(_tags(self.rows))

    @property
    def first_tag(self) -> tuple[int, int]:
        """The column and the row of the tile that is numbered (0, 0)."""
        return _tags(self.columns)[0], _tags(self.rows)[0]

    def draw(self, tile: np.ndarray, module: int) -> np.ndarray:
        """The board of an (m, m, 3) tile as uint8 RGB, with 5·`module` pixels to a tile."""
        side = MODULES_PER_TILE * module
        resized = cv2.resize(tile, (side, side), interpolation=cv2.INTER_AREA)
        picture = np.tile((255 * resized).round().astype(np.uint8), (self.rows, self.columns, 1))
        picture = np.pad(picture, ((module, module), (module, module), (0, 0)), "wrap")
        for down, row in enumerate(_tags(self.rows)):
            for across, column in enumerate(_tags(self.columns)):
                tag = draw_tag(across, down, module)
                top, left = row * side + 2 * module, column * side + 2 * module
                picture[top : top + len(tag), left : left + len(tag)] = tag[..., None]
        return picture


@dataclass(frozen=True)
class View:
    """The camera that a board is for."""

    focal: float
    """Pixels."""
    distance: float
    """Millimetres."""

    def pixels(self, millimetres: float) -> float:
        return millimetres * self.focal / self.distance


def fit_board(width: float, height: float, tile: float) -> Board:
    """The largest board that fits a space, with the tile's side in the same unit."""
    columns, rows = (math.floor(side / tile - _RIM + 1e-9) for side in (width, height))
    if min(columns, rows) < FEWEST_TILES:
        raise ValueError(
            f"only {max(columns, 0)}×{max(rows, 0)} tiles fit, and a board needs {FEWEST_TILES} "
            "each way to surround a tag. Give it more room, or use smaller tiles."
        )
    if max(columns, rows) > MOST_TILES:
        raise ValueError(
            f"{columns}×{rows} tiles fit, and the tags can name {MOST_TILES} each way. "
            "Use larger tiles."
        )
    return Board(columns, rows)


def lay_out(
    paper: tuple[float, float], tile: float | None = None, view: View | None = None
) -> tuple[Board, float]:
    """The board for a paper, and its tile's side, which is chosen unless given. All in millimetres.

    Raises ValueError with the reason why a layout could not be detected.
    """
    space = paper[0] - 2 * MARGIN_MM, paper[1] - 2 * MARGIN_MM - FOOTER_MM
    if tile is None:
        wanted = BEST_PIXELS / view.pixels(1) if view else USUAL_MM
        smallest = math.ceil(10 * max(space) / MOST_TILES) / 10
        largest = math.floor(10 * min(space) / (FEWEST_TILES + _RIM)) / 10
        tile = max(min(round(wanted, 1), largest), smallest, SMALLEST_MM)
    if tile < SMALLEST_MM:
        raise ValueError(
            f"a tile of {tile:g} mm has lines too fine to print. Use {SMALLEST_MM:g} mm or more."
        )
    if view and view.pixels(tile) < FEWEST_PIXELS:
        raise ValueError(
            f"a tile of {tile:g} mm is {view.pixels(tile):.1f} px across at that distance, "
            f"and detection needs {FEWEST_PIXELS} px. That takes tiles of "
            f"{FEWEST_PIXELS / view.pixels(1):.1f} mm, on paper that holds {FEWEST_TILES} each "
            f"way, or a distance under {tile * view.focal / FEWEST_PIXELS / 1e3:.2f} m."
        )
    if view and tile > view.distance / FEWEST_TILES:
        raise ValueError(
            f"at {view.distance / 1e3:g} m a tile of {tile:g} mm is so large that a photo would "
            "not hold a tag and the tiles around it. Use smaller tiles, or step back."
        )
    return fit_board(*space, tile), tile


def _tags(tiles: int) -> range:
    """The first tile of each tag along a side: centred, and a tile or more from the edges."""
    return range(1 + (tiles - 4) % SPACING // 2, tiles - 2, SPACING)
