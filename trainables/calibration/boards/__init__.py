"""The boards that can be found in photos, by the names that users give them."""

import re
from collections.abc import Iterable
from typing import Protocol

import numpy as np

from trainables.calibration.boards.aprilgrid import MAX_TAG_COUNT, AprilGrid
from trainables.calibration.boards.charuco import Charuco, dictionary_name
from trainables.calibration.boards.chessboard import Chessboard
from trainables.calibration.boards.circles import CircleGrid
from trainables.marker.template import Pattern

_KNOWN_BOARDS = (
    "chessboard:9x6 (inner corners), charuco:8x8 (squares), aprilgrid:6x6 (tags), "
    "circles:4x11 or acircles:4x11 (circles per row, rows), or learned"
)
_MAX_SIDE = 200
_SPACING_LIMITS = 0.1, 0.8


class Board(Protocol):
    absent: str
    """Why a photo gave no corners."""
    pattern: Pattern

    def find(self, photo: np.ndarray) -> np.ndarray:
        """Rows of x and y in squares, u, v and perhaps σ, from an (h, w, 3) uint8 RGB photo."""

    def as_seen(self, photos: Iterable[np.ndarray]) -> "Board":
        """The board that was meant. Raises ValueError if the photos show another."""


def parse_board(text: str, model: str | None = None) -> Board:
    """Return the board that `text` describes. `model` is the marker of a `learned` board.

    Beyond `_KNOWN_BOARDS`: `charuco:8x8[:DICT_4X4_50][:legacy]` and `aprilgrid:6x6[:SPACING]`.
    """
    kind, *words = re.split(r"\s*[:,]\s*", text.strip().lower())
    if kind == "learned" and not words:
        from trainables.calibration.boards.learned import Learned

        return Learned(model)
    if model:
        raise ValueError(f"--model goes with --board learned, and not with {text}.")
    match = re.fullmatch(r"(\d{1,9})\s*[x×*]\s*(\d{1,9})", words[0]) if words else None
    if match:
        columns, rows, options = int(match[1]), int(match[2]), words[1:]
        min_side = 2 if kind == "aprilgrid" else 3
        if not (min(columns, rows) >= min_side and max(columns, rows) <= _MAX_SIDE):
            raise ValueError(f"--board {text} must have {min_side} to {_MAX_SIDE} along each side.")
        names = [word for word in options if word != "legacy"]
        if kind == "charuco" and len(names) < 2:
            dictionary = next(map(dictionary_name, names), None)
            return Charuco(columns, rows, dictionary, "legacy" in options)
        if kind == "aprilgrid" and len(options) < 2:
            if columns * rows > MAX_TAG_COUNT:
                raise ValueError(f"--board {text} must have at most {MAX_TAG_COUNT} tags.")
            return AprilGrid(columns, rows, _parse_spacing(options[0]) if options else None)
        if kind in ("circles", "acircles") and not options:
            return CircleGrid(columns, rows, asymmetric=kind == "acircles")
        if kind in ("chessboard", "checkerboard") and not options:
            return Chessboard(columns, rows)
    raise ValueError(f"--board {text} is not known. Write {_KNOWN_BOARDS}.")


def _parse_spacing(word: str) -> float:
    minimum, maximum = _SPACING_LIMITS
    if not (re.fullmatch(r"\d*\.?\d+", word) and minimum <= float(word) <= maximum):
        raise ValueError(
            f"The spacing in --board aprilgrid must be a number from {minimum} to {maximum}, the "
            f"gap between two tags divided by a tag's side, got {word!r}."
        )
    return float(word)
