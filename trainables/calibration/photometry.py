"""What a calibration learns from the pixels of its photos: better corners, and the vignetting."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from trainables.calibration.album import Album
from trainables.calibration.boards.corners import convert_to_grayscale
from trainables.calibration.boards.discs import compute_pitch, measure_discs
from trainables.lens.frames import Capture
from trainables.lens.photometric.patterns import Disc
from trainables.lens.photometric.refinement import refine
from trainables.lens.photometric.rendering import Photos
from trainables.lens.photometric.vignetting import fit_vignetting
from trainables.lens.screening import screen
from trainables.marker.template import Pattern
from trainables.photos import read_photo

_DISC_SAMPLE_COUNT = 5
"""Photos in which the radius of a grid's circles is measured."""


def refined(album: Album, pattern: Pattern, advance: Callable[[], object]) -> Album:
    """With its `photometry`, and with aligned corners if those lower the held-out error."""

    def read(frame: str) -> np.ndarray:
        advance()
        return read_photo(Path(album.folder, frame), upright=False)

    rows = {frame: np.insert(r[:, :4], 2, 0, axis=1) for frame, r in album.corners.items()}
    if isinstance(pattern, Disc):
        pattern = _measure_disc(album, pattern)
        rows = _rotate_to_nearest_neighbours(rows)
    detected = Capture.split(rows, set(), album.size).training
    screening = screen(detected)
    refinement = refine(screening.lens, screening.kept, Photos(pattern, read))
    vignetting = fit_vignetting(refinement)
    photometry = {
        "used": refinement.helps,
        "held_out_rms": refinement.errors and [round(error, 4) for error in refinement.errors],
        "vignetting": vignetting and vignetting._asdict(),
    }
    before, after = screening.kept, refinement.frames
    unfit = [name for name in before.names if name not in after.names]
    corners = {name: rows for name, rows in album.corners.items() if name not in unfit}
    for name, pixels, aligned in zip(after.names, after.pixels, after.seen, strict=True):
        changed, count = corners[name].copy(), len(corners[name])
        moved = aligned[:count].numpy()
        changed[moved, 2:4] = pixels[aligned].numpy()
        # Wrong corners stay as they were, so that the report can name them.
        wrong = ~before.seen[before.names.index(name), :count].numpy()
        corners[name] = changed[moved | wrong]
    left_out = album.left_out | dict.fromkeys(unfit, "its pixels do not fit the rendered board")
    return replace(album, corners=corners, left_out=left_out, photometry=photometry)


def _measure_disc(album: Album, default: Disc) -> Disc:
    """Return the radius and polarity of the circles in some of the photos of `album`."""
    measurements = []
    for frame in list(album.corners)[:: 1 + len(album.corners) // (_DISC_SAMPLE_COUNT + 1)]:
        gray, _ = convert_to_grayscale(read_photo(Path(album.folder, frame), upright=False))
        rows = album.corners[frame]
        if discs := measure_discs(gray, rows[:, :2], rows[:, 2:4]):
            measurements.append((discs.radius, discs.is_dark))
    if not measurements:
        return default
    radius, is_dark = np.median(measurements, axis=0)
    return Disc(float(radius), bool(is_dark))


def _rotate_to_nearest_neighbours(rows: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Rotate the board coordinates of an asymmetric grid by 45°, and keep a symmetric grid's.

    The photometric step takes a tile's side from the largest coordinate difference between
    consecutive rows. After the rotation, that is the distance between nearest neighbours.
    """
    points = max(rows.values(), key=len)[:, :2]
    row_step = np.median(np.linalg.norm(np.diff(points, axis=0), axis=1))
    if row_step < 1.2 * compute_pitch(points):
        return rows
    rotation = np.array([[1, 1], [-1, 1]]) / np.sqrt(2)
    return {frame: np.hstack([r[:, :2] @ rotation, r[:, 2:]]) for frame, r in rows.items()}
