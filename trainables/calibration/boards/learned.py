"""The board of a learned marker, as `parfocal board` prints it."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from trainables.marker import load_marker
from trainables.marker.detection import detect_board
from trainables.marker.template import Pattern


class Learned:
    absent = "no tag of a `parfocal board` was read. One must be whole, with tiles of 16 px or more"

    def __init__(self, model: str | None) -> None:
        self._marker = load_marker(model)
        self.pattern: Pattern = self._marker.template

    def find(self, photo: np.ndarray) -> np.ndarray:
        cells, xy, sigma, _ = detect_board(self._marker, photo)
        return np.column_stack([cells, xy, sigma])

    def as_seen(self, photos: Iterable[np.ndarray]) -> Self:
        tags = []
        for photo in photos:
            seen = detect_board(self._marker, photo)
            if len(seen.xy):
                return self
            tags.append(seen.tags)
        if tags and all(tags):
            raise ValueError(
                "tags were read, but no tiles fit the marker. Is the board from another --model?"
            )
        return self
