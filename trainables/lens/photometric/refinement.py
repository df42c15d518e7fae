"""The photometric loss by Gauss-Newton, for recipe `fast`.

Over the few pixels about a keypoint, a small change to the lens or the pose only shifts the
rendering. So the loss is minimised in two stages: each keypoint's shift, blur and light on its own
pixels, and then the lens and the poses on those shifts, by the bundle adjustment that corners have.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from trainables.lens import poses
from trainables.lens.bundle import Bundle
from trainables.lens.frames import MIN_TRAINING_FRAMES, Frames
from trainables.lens.lens import Lens
from trainables.lens.photometric.rendering import Photos, pitch, place
from trainables.lens.screening import held_out_rms
from trainables.marker.alignment import FINE, ROUGH, Fit, align
from trainables.marker.tiles import Tiles
from trainables.marker.windows import OUTER

_LEAST_GAIN = 0.01
"""The share of the held-out error that the step has to save."""
_HELD = 1e4
"""The stiffness of a tile's shape, which the lens gives."""
_CLIPPED = 0.97
_FEWEST_CORNERS = 8


@dataclass(frozen=True, eq=False)
class Refinement:
    given: Bundle
    frames: Frames
    """With the corners where the rendering fits best if that `helps`, and else as given."""
    helps: bool
    brightness: Tensor
    """(frames, n) the pixel value of one and the same shade at each corner, or NaN."""
    bleeding: Tensor
    """(frames, n) the blur, as a share of the width of a ChArUco board's white strips, or 0."""
    errors: tuple[float, float] | None
    """Held-out pixels, RMS, before and after, on the same corners. None if few aligned."""


def refine(lens: Lens, frames: Frames, photos: Photos) -> Refinement:
    """`lens` has to be right to a tenth of a square."""
    given, side = Bundle(frames, lens, poses.locate(lens, frames)), pitch(frames)
    pixels, aligned = frames.pixels.clone(), torch.zeros_like(frames.seen)
    brightness = torch.full_like(pixels[..., 0], math.nan)
    bleeding, strip = torch.zeros_like(brightness), photos.pattern.reach
    for frame, (name, seen) in enumerate(zip(frames.names, frames.seen, strict=True)):
        tiles = place(lens.forward, given.poses[frame], frames.board[frame, seen], side)
        fit = _align(photos, name, Tiles(*(part.cpu() for part in tiles)))
        found = fit.sigma.isfinite() & (fit.seen > 0.6)
        corners = seen.nonzero()[found, 0]
        aligned[frame, corners] = True
        pixels[frame, corners] = fit.tiles.xy[found].to(pixels)
        brightness[frame, corners] = _brightness(photos, fit)[found].to(pixels)
        bleeding[frame, corners] = fit.blur[found, ::2].sum(1).sqrt().to(pixels) / strip

    usable = (aligned.sum(1) >= _FEWEST_CORNERS).nonzero()[:, 0].tolist()
    if len(usable) < max(MIN_TRAINING_FRAMES, len(frames) / 2):
        return Refinement(given, frames, False, brightness, bleeding, None)
    moved = replace(frames, pixels=pixels)
    old, new = (some.take(usable).keeping(aligned[usable]) for some in (frames, moved))
    before, after = (held_out_rms(replace(given.take(usable), frames=f)) for f in (old, new))
    if not after < before / 2:  # The corners that were not aligned are about as good, so they stay.
        new = moved.keeping(frames.seen)
        before, after = (held_out_rms(replace(given, frames=f)) for f in (frames, new))
    helps = after < (1 - _LEAST_GAIN) * before
    return Refinement(given, new if helps else frames, helps, brightness, bleeding, (before, after))


def _align(photos: Photos, name: str, tiles: Tiles) -> Fit:
    pictures, which = photos.pictures(name), torch.zeros(len(tiles.xy), dtype=torch.int64)
    across = 2 * OUTER * float(tiles.axes.norm(dim=2).max())
    blur = tiles.blur(torch.tensor(max(1, across / ROUGH.bins / 2)))
    for effort in (ROUGH, FINE):
        effort = effort._replace(bins=min(effort.bins, math.ceil(across)), stiffness=_HELD)
        fit = align(photos.pattern, pictures, which, tiles, effort, blur)
        xy = fit.tiles.xy.where(fit.tiles.xy.isfinite(), tiles.xy)
        tiles, blur = tiles._replace(xy=xy), fit.blur
    return fit


def _brightness(photos: Photos, fit: Fit) -> Tensor:
    """Of white squares. A marker has too little plain white, so of the whole of its tile."""
    mean, white = fit.shades.T
    if photos.pattern.alternates:
        return white.where(white < _CLIPPED, math.nan)
    return mean.where((white < _CLIPPED) & (fit.seen > 0.99), math.nan)
