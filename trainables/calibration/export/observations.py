"""The corners that a lens was fitted to, stored beside it so that an export can fit them again."""

import json
from pathlib import Path
from typing import NamedTuple

from trainables.lens.frames import Frames
from trainables.stored import opened, store

FILE_NAME = "observations.safetensors"
FORMAT_VERSION = 1
_TENSOR_NAMES = ("board", "pixels", "seen")


class Observations(NamedTuple):
    frames: Frames
    """The inliers of the training frames."""
    test_frames: Frames | None
    """Frames that are scored and never fitted."""


def write_observations(frames: Frames, test_frames: Frames | None, directory: Path) -> None:
    """Store the training inliers `frames` in `directory`, beside their lens.

    `test_frames` may be None: an export is cross-validated on `frames`. If it is given, it must
    use the same board coordinates as `frames`, and an export also reports its error there.
    """
    splits = {"train": frames}
    if test_frames is not None and len(test_frames):
        splits["test"] = test_frames
    tensors = {
        f"{split}.{name}": getattr(split_frames, name).detach().cpu().contiguous().clone()
        for split, split_frames in splits.items()
        for name in _TENSOR_NAMES
    }
    names = {split: split_frames.names for split, split_frames in splits.items()}
    description = json.dumps({"size": frames.size, "names": names})
    store(directory / FILE_NAME, tensors, FORMAT_VERSION, observations=description)


def read_observations(directory: Path) -> Observations | None:
    """Return the observations in `directory`, or None if its lens was stored without them."""
    path = directory / FILE_NAME
    if not path.is_file():
        return None
    with opened(path, "observations", FORMAT_VERSION) as (tensors, metadata):
        description = json.loads(metadata["observations"])
        width, height = description["size"]
        splits = {}
        for split, names in description["names"].items():
            board, pixels, seen = (tensors[f"{split}.{name}"] for name in _TENSOR_NAMES)
            splits[split] = Frames(tuple(names), board, pixels, seen, (width, height))
        return Observations(splits["train"], splits.get("test"))
