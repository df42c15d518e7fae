"""The corners of a board in all the photos of one camera."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from trainables.calibration.boards import Board
from trainables.photos import read_photo

_SAMPLED = 4
"""Photos that are looked at to check the board's description."""
_MOST_THREADS = 8  # Each holds a whole photo.


@dataclass(frozen=True)
class Album:
    size: tuple[int, int]
    corners: dict[str, np.ndarray]
    """Each frame's rows of board x and y, pixel u and v, and perhaps σ."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The other frames, each with its cause."""
    unit: str = "square"
    folder: Path = Path()
    """Where the photos are, under the names of their frames."""
    photometry: dict[str, Any] | None = None
    """What their pixels have told."""
    extra_column: str = "sigma"
    """What a fifth value in the rows is: `sigma`, or the corner's `weight` in the fit."""

    def in_millimetres(self, square: float) -> "Album":
        corners = {
            frame: np.hstack([rows[:, :2] * square, rows[:, 2:]])
            for frame, rows in self.corners.items()
        }
        return replace(self, corners=corners, unit="mm")


def detect(board: Board, paths: Sequence[Path], advance: Callable[[], object]) -> Album:
    """Corners in the sensor's frame, whichever way up each photo is shown.

    Raises ValueError if the photos show another board, or are of no one size.
    """
    board = board.as_seen(_sample(paths))

    def look(path: Path) -> tuple[tuple[int, int], np.ndarray] | str:
        try:
            photo = read_photo(path, upright=False)
        except ValueError as error:
            return str(error).removeprefix(f"{path}: ").rstrip(".")
        finally:
            advance()
        corners = board.find(photo)
        return ((photo.shape[1], photo.shape[0]), corners) if len(corners) else board.absent

    folder = Path(os.path.commonpath([path.parent for path in paths]))
    names = [path.relative_to(folder).as_posix() for path in paths]
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MOST_THREADS)) as pool:
        seen = dict(zip(names, pool.map(look, paths), strict=True))
    size = _usual([sight[0] for sight in seen.values() if isinstance(sight, tuple)])
    album = Album(size, {}, folder=folder)
    for name, sight in seen.items():
        if isinstance(sight, str):
            album.left_out[name] = sight
        elif sight[0] != size:
            album.left_out[name] = f"it is {_text(sight[0])}, and most photos are {_text(size)}"
        else:
            album.corners[name] = sight[1]
    return album


def _sample(paths: Sequence[Path]) -> Iterator[np.ndarray]:
    for path in paths[:: -(-len(paths) // _SAMPLED)]:
        with suppress(ValueError):
            yield read_photo(path, upright=False)


def _usual(sizes: list[tuple[int, int]]) -> tuple[int, int]:
    counts = Counter(sizes).most_common()
    if counts and counts[0][1] < 2 / 3 * len(sizes):
        listed = ", ".join(f"{count} of {_text(size)}" for size, count in counts[:4])
        raise ValueError(
            f"the photos have several sizes: {listed}. Give those of one camera, neither resized "
            "nor turned by an editor."
        )
    return counts[0][0] if counts else (0, 0)


def _text(size: tuple[int, int]) -> str:
    return f"{size[0]}x{size[1]}"
