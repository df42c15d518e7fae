"""A ChArUco board, of which any part may be in view."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from cv2 import aruco

from trainables.calibration.boards.corners import convert_to_grayscale, refine_corners
from trainables.lens.photometric.patterns import CHARUCO
from trainables.marker.template import Pattern

_FAMILIES = (
    *(f"DICT_{bits}X{bits}_1000" for bits in (4, 5, 6, 7)),
    *("DICT_ARUCO_ORIGINAL", "DICT_ARUCO_MIP_36H12"),
    *(f"DICT_APRILTAG_{code}" for code in ("36H11", "36H10", "25H9", "16H5")),
)
"""A dictionary such as DICT_4X4_50 is the beginning of DICT_4X4_1000."""
_MARKER = 0.75
"""Of a square. A corner is guessed from the markers on both its sides, so an error cancels."""
_WINDOW = 0.11
_MIN_CORNERS = 6


def dictionary_name(word: str) -> str:
    name = "DICT_" + word.upper().removeprefix("DICT_")
    if not hasattr(aruco, name):
        raise ValueError(f"{word.upper()} is not an ArUco dictionary, such as DICT_4X4_50.")
    return name


@dataclass
class Charuco:
    columns: int
    rows: int
    """Of squares."""
    dictionary: str | None = None
    legacy: bool = False
    """OpenCV's layout before 4.6, which differs if `rows` is even."""
    inverted: bool = False
    """Whether black and white are swapped."""
    first_id: int = 0
    absent: str = "too few corners of the ChArUco board were found"
    pattern: Pattern = CHARUCO

    def find(self, photo: np.ndarray) -> np.ndarray:
        gray, small = convert_to_grayscale(photo)
        corners, indices = self._detect_corners(255 - small if self.inverted else small)
        if len(indices) < _MIN_CORNERS:
            return np.zeros((0, 4))
        y, x = np.divmod(indices, self.columns - 1)
        return np.column_stack([x, y, refine_corners(gray, small, corners, _WINDOW)])

    def as_seen(self, photos: Iterable[np.ndarray]) -> Self:
        """Return the dictionary, polarity, layout and first id that give the most corners."""
        smalls = [convert_to_grayscale(photo)[1] for photo in photos]
        images = {False: smalls, True: [255 - small for small in smalls]}
        detections: dict[tuple[str, bool], list[Any]] = {}
        names = dict.fromkeys(filter(None, (self.dictionary, *_FAMILIES)))
        for name, inverted in itertools.product(names, images):
            detector = aruco.ArucoDetector(aruco.getPredefinedDictionary(getattr(aruco, name)))
            markers = [detector.detectMarkers(image)[:2] for image in images[inverted]]
            detections[name, inverted] = markers
            if _get_max_marker_count(markers) > self.columns * self.rows / 4:
                break
        name, inverted = max(detections, key=lambda key: _get_max_marker_count(detections[key]))
        markers = detections[name, inverted]
        if not _get_max_marker_count(markers):
            return self
        ids = np.concatenate([found.ravel() for _, found in markers if found is not None])

        def count_corners(board: Charuco) -> int:
            return sum(
                len(board._detect_corners(image, *found)[1])
                for image, found in zip(images[inverted], markers, strict=True)
                if len(found[0])
            )

        sides = [(self.columns, self.rows), (self.rows, self.columns)]
        sides += [(columns + 1, rows + 1) for columns, rows in sides]  # If corners were counted.
        layouts = [
            replace(self, columns=c, rows=r, dictionary=name, legacy=legacy, inverted=inverted)
            for (c, r), legacy in itertools.product(
                dict.fromkeys(sides), (self.legacy, not self.legacy)
            )
        ]
        # `max` returns the first of equal candidates, so ids that start at 0 win a tie.
        candidates = layouts + [
            replace(layout, first_id=first_id)
            for layout in layouts
            for first_id in layout._list_first_ids(ids)
        ]
        best = max(candidates, key=count_corners)
        if count_corners(best) < len(ids) / 2:
            raise ValueError(
                f"the photos show markers of {name}, but not laid out as a ChArUco board of "
                f"{self.columns}x{self.rows} squares. Count its squares along each side."
            )
        return best

    def _list_first_ids(self, ids: np.ndarray) -> range:
        """Return the candidates above 0 for `first_id`, from the detected marker `ids`.

        The layout repeats every two rows, which have `columns` markers, so one period is enough.
        """
        marker_count, starts = self.columns * self.rows // 2, np.unique(ids)[:, None]
        covered_counts = ((ids >= starts) & (ids < starts + marker_count)).sum(1)
        min_id = int(starts[covered_counts.argmax(), 0])  # Ignores false detections.
        return range(min_id, max(0, min_id - self.columns), -1)

    def _detect_corners(
        self, image: np.ndarray, marker_corners: Any = None, marker_ids: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (n, 2) corners and their indices, from markers that may be detected already."""
        dictionary = aruco.getPredefinedDictionary(getattr(aruco, self.dictionary or _FAMILIES[0]))
        ids = self.first_id + np.arange(self.columns * self.rows // 2, dtype=np.int32)
        board = aruco.CharucoBoard((self.columns, self.rows), 1, _MARKER, dictionary, ids)
        board.setLegacyPattern(self.legacy)
        detector = aruco.CharucoDetector(board)
        corners, indices, *_ = detector.detectBoard(image, None, None, marker_corners, marker_ids)
        if indices is None:
            return np.zeros((0, 2)), np.zeros(0, int)
        return corners.reshape(-1, 2), indices.ravel()


def _get_max_marker_count(markers: list[Any]) -> int:
    """Return the largest number of markers in one photo."""
    return max((len(corners) for corners, _ in markers), default=0)
