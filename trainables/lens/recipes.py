"""Starting the recipe that a config names, on the corners that it should have."""

from dataclasses import replace
from functools import lru_cache

from trainables.lens.config import LensConfig
from trainables.lens.fast import FastFit
from trainables.lens.frames import Frames
from trainables.lens.paper import PaperFit
from trainables.lens.photometric.refinement import Refinement, refine
from trainables.lens.screening import screen


def begin(config: LensConfig, frames: Frames, seed: int) -> FastFit | PaperFit:
    if config.recipe == "fast" and config.fits_pixels:
        frames = refinement(config, frames).frames
    elif config.data:
        frames = screen(frames).kept
    return (FastFit if config.recipe == "fast" else PaperFit)(config, frames, seed)


def refinement(config: LensConfig, frames: Frames) -> Refinement:
    """The photometric step does not depend on the network, so trials share it."""
    return _refined(replace(config, depth=1, width=2, input_scale=1, lr=1), frames)


@lru_cache(maxsize=1)
def _refined(config: LensConfig, frames: Frames) -> Refinement:
    screening, photos = screen(frames), config.photos_of_frames()
    assert photos
    return refine(screening.lens, screening.kept, photos)
