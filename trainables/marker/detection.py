"""Finding a board's keypoints in a photo."""

from typing import NamedTuple

import cv2
import numpy as np
import torch

from trainables.marker.board import Board
from trainables.marker.growth import Region
from trainables.marker.marker import Marker
from trainables.marker.pattern import PRINTED
from trainables.marker.tags import MODULES_PER_TILE, Tag, find_tags
from trainables.marker.tiles import Tiles
from trainables.marker.windows import Pictures

_FEWEST_TILES = 8
"""In a region. Fewer would be too weak a proof that its tag was one of ours."""


class Detection(NamedTuple):
    cells: np.ndarray
    """(n, 2) each keypoint's place on the board, in tiles, row by row."""
    xy: np.ndarray
    """(n, 2) pixels, with the centre of the top-left pixel at (0, 0)."""
    sigma: np.ndarray
    """(n,) pixels, along each axis."""
    tags: int
    """How many tags were read. Tags without keypoints mean a board of another marker."""


def detect_board(marker: Marker, photo: np.ndarray) -> Detection:
    """The keypoints of the marker's board in an (h, w, 3) uint8 RGB photo; none if it has none."""
    if photo.ndim != 3 or photo.shape[2] != 3 or photo.dtype != np.uint8:
        raise ValueError(f"expected an (h, w, 3) uint8 photo, not {photo.shape} of {photo.dtype}")
    photo = np.ascontiguousarray(photo)
    pictures, most_tags = Pictures.of(photo), 0
    for tags in find_tags(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)):
        most_tags = max(most_tags, len(tags))
        regions: list[Region] = []
        for tag in tags:
            if not any(_confirms(tag, region) for region in regions):
                regions.append(Region(marker, photo, pictures, tag))
        if regions := [region for region in regions if len(region.cells) >= _FEWEST_TILES]:
            parts = zip(*(region.refine() for region in _agreeing(regions, tags)), strict=True)
            cells, xy, sigma = (torch.cat(part).numpy() for part in parts)
            order = np.lexsort(cells.T)
            return Detection(cells[order], xy[order], sigma[order], len(tags))
    return Detection(np.zeros((0, 2), np.int64), np.zeros((0, 2)), np.zeros(0), most_tags)


def check_detectable(marker: Marker, pixels: float) -> None:
    """Raise ValueError unless a plain photo of a small board, at `pixels` to a tile, is read."""
    board, scale = Board(8, 8), min(pixels, PRINTED) / PRINTED
    picture = board.draw(marker.tile, PRINTED // MODULES_PER_TILE)
    picture = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    picture = np.pad(picture, ((16, 16), (16, 16), (0, 0)), constant_values=255)
    noise = np.random.default_rng(0).normal(20, 4, picture.shape)
    photo = (0.8 * cv2.GaussianBlur(picture, (0, 0), 0.7) + noise).astype(np.uint8)
    found = len(detect_board(marker, photo).xy)
    if found < 0.9 * board.keypoints:
        raise ValueError(
            f"this marker cannot be detected at {pixels:.0f} px to a tile: a simulated photo gave "
            f"{found} of {board.keypoints} keypoints. Use larger tiles, or train it for longer."
        )


def _confirms(tag: Tag, region: Region) -> bool:
    return region.place(tag) < 0.5


def _agreeing(regions: list[Region], tags: list[Tag]) -> list[Region]:
    """The region that most tags confirm, and the parts of its board that are cut off from it."""

    def support(region: Region) -> tuple[int, int]:
        return sum(_confirms(tag, region) for tag in tags), len(region.cells)

    kept: list[Region] = []
    for region in sorted(regions, key=support, reverse=True):
        if all(_same_board(region, other) for other in kept):
            kept.append(region)
    return kept


def _same_board(one: Region, other: Region) -> bool:
    """Whether two regions lie as their cells say: not so after a misread, or on two boards."""
    apart = torch.cdist(one.cells.float(), other.cells.float())
    i, j = divmod(int(apart.argmin()), apart.shape[1])
    if apart[i, j] == 0:
        return False
    step = (other.cells[j] - one.cells[i]).float()
    axes = (one.tiles.axes[i] + other.tiles.axes[j]) / 2
    bridged = Tiles.flat((one.tiles.xy[i] + axes @ step)[None], axes[None])
    return bool(bridged.distance(other.tiles.xy[j][None]) < 0.5)
