"""Growing a region of tiles outwards from one tag.

No homography holds across a distorted photo, but the tiles found so far place the next ring well.
"""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.marker.alignment import FINE, ROUGH, Fit, align
from trainables.marker.board import MOST_TILES
from trainables.marker.marker import Marker
from trainables.marker.pattern import PATCH, TILE
from trainables.marker.tags import Tag
from trainables.marker.tiles import Tiles, around, interpolate
from trainables.marker.windows import Pictures

_NEIGHBOURS = around(2)
_SIDES = torch.cartesian_prod(torch.tensor([-1.5, 1.5]), torch.tensor([-0.5, 0.5]))
_BESIDE_TAG = torch.cat([_SIDES, _SIDES.flip(1)])
"""From a tag's centre to the eight tiles that share an edge with it."""
_MARGIN = 8
"""Cells of the index before the first tag and after the last."""
_ATTEMPTS = 2
_FEWEST_PIXELS = 6
"""Across a tile's narrowest side."""


class Region:
    """The tiles that join up with a tag."""

    def __init__(self, marker: Marker, photo: np.ndarray, pictures: Pictures, tag: Tag) -> None:
        self._marker, self._photo, self._pictures = marker, photo, pictures
        self._index = torch.full((MOST_TILES + 2 * _MARGIN,) * 2, -1)
        self._attempts = torch.zeros_like(self._index)
        self.cells = torch.zeros(0, 2, dtype=torch.int64)
        """(n, 2) the column and row of each tile."""
        self.tiles = Tiles.flat(torch.zeros(0, 2), torch.zeros(0, 2, 2))
        self._blur = torch.zeros(0, 3)

        centre, xy, axes = (torch.tensor(field, dtype=torch.float32) for field in tag)
        first = Tiles.flat(xy + _BESIDE_TAG @ axes.T, axes.expand(len(_BESIDE_TAG), 2, 2))
        added = self._add((centre + _BESIDE_TAG).round().long(), first)
        while len(added) and len(cells := self._next_to(added)):
            added = self._add(cells, self._predict(cells))

    def place(self, tag: Tag) -> float:
        """How many tiles the tag lies from where this region has it; infinite if none are near."""
        cell = torch.tensor(tag.centre - 0.5).round().long()[None]
        if (self._neighbours(cell) < 0).all():
            return torch.inf
        tile = self._predict(cell)
        return float(tile.distance(torch.tensor(tag.xy).float() - tile.axes.sum(2) / 2))

    def refine(self) -> tuple[Tensor, Tensor, Tensor]:
        """The cells (n, 2), keypoints (n, 2) and σ (n,) of the tiles that pass a fine alignment."""
        expected = self._predict(self.cells)
        start = self.tiles._replace(bend=expected.bend)
        which = torch.zeros(len(self.cells), dtype=torch.int64)
        fit = align(self._marker.template, self._pictures, which, start, FINE, self._blur)
        sigma = self._marker.alignment_scale * fit.sigma
        patch_pixel = fit.tiles.axes.det().abs().sqrt() / TILE
        good = (sigma <= self._marker.threshold * patch_pixel) & (fit.seen > 0.9)
        # A keypoint needs neighbours that give its bend and that agree with it.
        good &= (self._neighbours(self.cells) >= 0).sum(1) >= 4
        good &= expected.distance(fit.tiles.xy) < 0.1
        return self.cells[good], fit.tiles.xy[good].double(), sigma[good].double()

    def _add(self, cells: Tensor, expected: Tiles) -> Tensor:
        """Look for tiles at `cells`, where they are expected, and return the cells found."""
        self._attempts[*(cells + _MARGIN).T] += 1
        size = torch.tensor(self._photo.shape[1::-1])
        visible = ((expected.xy > 0) & (expected.xy < size)).all(1)
        visible &= expected.axes.det() > _FEWEST_PIXELS * expected.axes.norm(dim=1).amax(1)
        cells, expected, before = cells[visible], expected.take(visible), len(self.cells)
        for with_network in (False, True):
            if not len(cells):
                break
            fit = self._align(self._snap(expected) if with_network else expected)
            good = fit.sigma.isfinite() & (fit.seen > 0.6) & (expected.distance(fit.tiles.xy) < 0.3)
            self.cells = torch.cat([self.cells, cells[good]])
            self._index[*(self.cells + _MARGIN).T] = torch.arange(len(self.cells))
            self.tiles = Tiles.join([self.tiles, fit.tiles.take(good)])
            self._blur = torch.cat([self._blur, fit.blur[good]])
            cells, expected = cells[~good], expected.take(~good)
        return self.cells[before:]

    def _align(self, start: Tiles) -> Fit:
        which = torch.zeros(len(start.xy), dtype=torch.int64)
        return align(self._marker.template, self._pictures, which, start, ROUGH)

    def _snap(self, tiles: Tiles) -> Tiles:
        """Move tiles to where the network sees them, which reaches further than the alignment."""
        linear, centre = tiles.axes / TILE, torch.full((2,), (PATCH - 1) / 2)
        maps = torch.cat([linear, (tiles.xy - linear @ centre)[..., None]], 2).numpy()
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        patches = [cv2.warpAffine(self._photo, m, (PATCH, PATCH), flags=flags) for m in maps]
        offset = self._marker.guess(torch.from_numpy(np.stack(patches)) / 255).xy - centre
        return tiles._replace(xy=tiles.xy + (linear @ offset[..., None])[..., 0])

    def _next_to(self, added: Tensor) -> Tensor:
        """The cells around those just added that are still worth a look."""
        new = torch.zeros(self._index.shape)
        new[*(added + _MARGIN).T] = 1
        near = F.max_pool2d(new[None], 3, 1, 1)[0] > 0
        open_cells = near & (self._index < 0) & (self._attempts < _ATTEMPTS)
        return open_cells[2:-2, 2:-2].nonzero() + 2 - _MARGIN

    def _predict(self, cells: Tensor) -> Tiles:
        return interpolate(self.tiles, self._neighbours(cells), _NEIGHBOURS)

    def _neighbours(self, cells: Tensor) -> Tensor:
        return self._index[(cells[:, None] + _NEIGHBOURS + _MARGIN).unbind(-1)]
