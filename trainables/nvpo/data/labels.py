"""A folder of photos with a labels.csv: one row for each vanishing direction."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np

from trainables import sheet
from trainables.geometry import pinhole
from trainables.nvpo.data.photos import Photos, Split, labelled_photo, reading
from trainables.nvpo.scene import Scene

_NUMBERS = ("fx", "fy", "cx", "cy", "vx", "vy", "vz")
_SPLIT_NAMES = {"train": "training", "val": "validation", "valid": "validation", "": "training"}

_Labels = dict[Path, np.ndarray]
"""For each photo, its rows of `_NUMBERS`."""


def labelled_folder(root: Path, split: Split | None = None) -> Photos:
    """A split's photos, or all of them.

    A `split` column assigns them. Where it names no validation photo, the last fifth by name of
    the training photos validate, so that views of one place tend to stay together.
    """
    with reading(root / "labels.csv") as path:
        labels, splits = _read(path)
    paths = sorted(labels)
    if "validation" not in splits.values():
        training = [path for path in paths if splits[path] == "training"]
        splits |= dict.fromkeys(training[len(training) * 4 // 5 :], "validation")
    return Photos([p for p in paths if split in (None, splits[p])], partial(_scene, labels))


def _read(path: Path) -> tuple[_Labels, dict[Path, str]]:
    rows = sheet.read_rows(path, ("image", *_NUMBERS), ("split",))
    labels: dict[Path, list[np.ndarray]] = defaultdict(list)
    splits: dict[Path, str] = {}
    for (line, cells), values in zip(rows, sheet.numbers(rows, _NUMBERS), strict=True):
        image, given = path.parent / cells["image"].replace("\\", "/"), cells.get("split", "")
        split = _SPLIT_NAMES.get(given.lower(), given.lower())
        labels[image].append(values)
        faults = {
            f"the image {cells['image']!r} is missing": not image.is_file(),
            "fx and fy must be above 0": values[:2].min() <= 0,
            "vx, vy and vz are all 0": not values[4:].any(),
            f"split is {given!r}, not training, validation or test": split not in get_args(Split),
            "an earlier line gives this image another camera": any(
                values[:4] != labels[image][0][:4]
            ),
            "an earlier line gives this image another split": (
                splits.setdefault(image, split) != split
            ),
        }
        if fault := next((fault for fault, found in faults.items() if found), None):
            raise ValueError(f"line {line}: {fault}.")
    return {image: np.array(values) for image, values in labels.items()}, splits


def _scene(labels: _Labels, image: Path) -> Scene:
    return labelled_photo(image, pinhole(*labels[image][0, :4]), labels[image][:, 4:])
