"""Kalibr's AprilGrid: t36h11 tags with a two-bit border, and small squares in the gaps."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize_scalar

from trainables.calibration.boards.apriltags import (
    CORNER_OFFSETS,
    Tags,
    detect_tags,
    verify_outlines,
)
from trainables.calibration.boards.corners import convert_to_grayscale
from trainables.calibration.boards.junctions import JunctionGrid
from trainables.calibration.boards.local_maps import LocalMaps, build_lattice
from trainables.lens.photometric.patterns import CHESSBOARD
from trainables.marker.template import Pattern

DEFAULT_SPACING = 0.3
MAX_TAG_COUNT = 587
"""The size of the t36h11 family."""
_MIN_CORNERS = 12
_MAX_JUNCTION_RADIUS = 0.16
"""In tag sides. The data bits begin at 0.2."""
_MAX_MISMATCH_FRACTION = 0.05
_ROUNDING_TOLERANCE = 0.002
"""A measured spacing this close to a multiple of 0.01 is taken to be that multiple."""
_STATED_SPACING_TOLERANCE = 0.02

Step = tuple[int, int]


@dataclass
class AprilGrid:
    """Board coordinates are in tag sides: x along a row of consecutive ids, y across the rows."""

    columns: int
    rows: int
    """Of tags."""
    spacing: float | None = None
    """The gap between tags as a fraction of a tag's side. `as_seen` measures it if None."""
    first_id: int = 0
    axes: tuple[Step, Step] = ((-1, 0), (0, 1))
    """The board's x and y axes in the frame of a tag as OpenCV decodes it. These are Kalibr's."""
    absent: str = "too few tags of the AprilGrid were found"
    pattern: Pattern = CHESSBOARD

    def find(self, photo: np.ndarray) -> np.ndarray:
        gray, small = convert_to_grayscale(photo)
        indices, pixels = self._locate_corners(gray, detect_tags(gray, small))
        rows = np.hstack([self._compute_points(indices), pixels])
        # The photometric step sizes its windows by the median step between consecutive rows. With
        # the corners of each gap square consecutive, that is the gap, which has no other edges.
        return rows[np.lexsort(((indices + 1) // 2).T)]

    def as_seen(self, photos: Iterable[np.ndarray]) -> Self:
        """Return the board with the side order, first id, axes and spacing that `photos` show."""
        views = [
            (gray, detect_tags(gray, small)) for gray, small in map(convert_to_grayscale, photos)
        ]
        all_tags = [tags for _, tags in views]
        pitches = np.concatenate([[], *(tags.measure_pitches() for tags in all_tags)])
        if not len(pitches):
            return self
        board = replace(self._infer_layout(all_tags), spacing=float(np.median(pitches)) - 1)
        spacing = board._measure_spacing([board._locate_corners(*view) for view in views])
        if spacing is None:
            return replace(board, spacing=self.spacing)
        if self.spacing is None:
            is_round = abs(spacing - round(spacing, 2)) < _ROUNDING_TOLERANCE
            return replace(board, spacing=round(spacing, 2 if is_round else 4))
        if abs(spacing - self.spacing) > _STATED_SPACING_TOLERANCE:
            raise ValueError(
                f"the photos show an AprilGrid with a spacing of {spacing:.2f}, and not "
                f"{self.spacing:g}. The spacing is the gap between two tags divided by a tag's "
                f"side. To have it measured, use --board aprilgrid:{self.columns}x{self.rows}."
            )
        return replace(board, spacing=self.spacing)

    def _infer_layout(self, all_tags: list[Tags]) -> Self:
        """Set `columns`, `rows`, `first_id` and `axes` from the ids of adjacent tags."""
        along_row: Counter[Step] = Counter()
        across_rows: Counter[tuple[int, Step]] = Counter()
        adjacent_ids = set()
        for tags in all_tags:
            for first, second, (x, y) in zip(*tags.list_adjacent_pairs(), strict=True):
                adjacent_ids.add(int(tags.ids[first]))
                difference = int(tags.ids[second] - tags.ids[first])
                if difference == 1:
                    along_row[int(x), int(y)] += 1
                elif difference > 1:
                    across_rows[difference, (int(x), int(y))] += 1
        if not along_row or not across_rows:
            return self
        columns, y_axis = across_rows.most_common(1)[0][0]
        axes = along_row.most_common(1)[0][0], y_axis
        tag_count, min_id, max_id = self.columns * self.rows, min(adjacent_ids), max(adjacent_ids)
        if columns in (self.columns, self.rows) and max_id - min_id < tag_count:
            layout = replace(self, columns=columns, rows=tag_count // columns, axes=axes)
            for first_id in (0, *range(min_id, max(0, min_id - columns), -1)):
                board = replace(layout, first_id=first_id)
                if max_id < first_id + tag_count and all(map(board._matches_tags, all_tags)):
                    return board
        rows = (max_id - min_id) // columns + 1
        raise ValueError(
            f"the photos show an AprilGrid with {columns} tags per row and at least {rows} rows, "
            f"and not {self.columns}x{self.rows}. Count the tags along each side, as in "
            f"--board aprilgrid:{columns}x{rows}."
        )

    def _get_cells(self, tags: Tags) -> np.ndarray:
        """Return the (n, 2) column and row of each tag."""
        return np.column_stack(np.divmod(tags.ids - self.first_id, self.columns)[::-1])

    def _matches_tags(self, tags: Tags) -> bool:
        """Return whether tags that are adjacent in the image are so on this board."""
        first, second, steps = tags.list_adjacent_pairs()
        cells = self._get_cells(tags)
        mismatches = ((cells[second] - cells[first]) @ self.axes != steps).any(1)
        return bool(mismatches.sum() <= _MAX_MISMATCH_FRACTION * len(mismatches))

    def _compute_points(self, indices: np.ndarray) -> np.ndarray:
        """Convert (n, 2) corner indices, two per tag along each axis, to board coordinates."""
        return indices // 2 * (1 + (self.spacing or DEFAULT_SPACING)) + indices % 2

    def _locate_corners(self, gray: np.ndarray, tags: Tags) -> tuple[np.ndarray, np.ndarray]:
        """Return the (n, 2) indices and pixels of the corners, also of tags that did not decode."""
        lattice = build_lattice(2 * self.columns, 2 * self.rows)
        cells = self._get_cells(tags)
        on_board = (cells[:, 1] >= 0) & (cells[:, 1] < self.rows)
        tags, cells = Tags(tags.ids[on_board], tags.corners[on_board]), cells[on_board]
        if not len(cells) or not self._matches_tags(tags):
            return lattice[:0], np.zeros((0, 2))
        radius = min(_MAX_JUNCTION_RADIUS, 0.6 * (self.spacing or DEFAULT_SPACING))
        grid = JunctionGrid(self._compute_points(lattice), -((-1) ** lattice.sum(1)), radius)
        axes = np.array(self.axes)
        indices = (2 * cells[:, None] + (CORNER_OFFSETS @ axes.T > 0)) @ [1, 2 * self.columns]
        jacobians = (tags.corner_jacobians @ axes.T).reshape(-1, 2, 2)
        seeds = grid.refine_corners(gray, indices.ravel(), tags.corners.reshape(-1, 2), jacobians)
        seeds = seeds.reshape(-1, 4, 2)
        verified = np.isfinite(seeds).all((1, 2))
        verified[verified] = verify_outlines(gray, seeds[verified], radius)
        pixels = np.full(lattice.shape, np.nan)
        pixels[indices[verified]] = seeds[verified]
        pixels = grid.grow_region(gray, pixels)
        found = np.isfinite(pixels[:, 0])
        if found.sum() < _MIN_CORNERS:
            return lattice[:0], np.zeros((0, 2))
        return lattice[found], pixels[found]

    def _measure_spacing(self, views: list[tuple[np.ndarray, np.ndarray]]) -> float | None:
        """Return the spacing at which the map from corner indices to pixels is smoothest."""
        views = [(indices, pixels) for indices, pixels in views if len(indices)]
        if not views or self.spacing is None:
            return None

        def compute_cost(spacing: float) -> float:
            cost = 0.0
            for indices, pixels in views:
                points = replace(self, spacing=spacing)._compute_points(indices)
                stride = 1 + len(points) // 150
                maps = LocalMaps.fit(points, pixels, points[::stride], degree=3)
                cost += np.linalg.norm(maps.origin_pixels - pixels[::stride], axis=1).sum()
            return cost

        bounds = 0.7 * self.spacing, 1.4 * self.spacing
        return float(minimize_scalar(compute_cost, bounds=bounds, options={"xatol": 1e-4}).x)
