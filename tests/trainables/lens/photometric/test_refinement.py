import numpy as np

from trainables.lens.photometric.patterns import CHESSBOARD, pattern_of
from trainables.lens.photometric.refinement import refine
from trainables.lens.photometric.rendering import Photos
from trainables.lens.screening import screen


def refined(frames, read, pattern=CHESSBOARD):
    return refine(screen(frames).lens, frames, Photos(pattern, read))


def test_corners_that_are_half_a_pixel_off_come_back(shoot):
    photos, frames, _ = shoot
    result, truth = refined(frames(0.35), photos.get), frames()
    assert result.helps and result.frames.seen.sum() > 0.95 * truth.seen.sum()
    for name, pixels in zip(result.frames.names, result.frames.pixels, strict=True):
        misses = (pixels[:, None] - truth.pixels[truth.names.index(name)]).norm(dim=-1).amin(1)
        assert misses.mean() < 0.04


def test_better_corners_are_left_as_they_are(shoot):
    photos, frames, _ = shoot
    result = refined(frames(), photos.get)
    assert not result.helps and result.frames == frames()


def test_photos_of_something_else_change_nothing(shoot):
    photos, frames, _ = shoot
    noise = np.random.default_rng(0).integers(0, 255, (480, 640), np.uint8)
    given = frames(0.35)
    for read, pattern in ((lambda _: noise, CHESSBOARD), (photos.get, pattern_of("learned"))):
        result = refined(given, read, pattern)
        assert result.frames == given and result.errors is None
