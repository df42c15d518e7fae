"""The working folder of a Ray job: a copy that every node has, and that Ray deletes."""

import itertools
import os
from pathlib import Path

_MARK = ("runtime_resources", "working_dir_files")


def contains(path: Path) -> bool:
    return _MARK in itertools.pairwise(path.resolve().parts)


def portable(path: Path) -> Path:
    """A path that is the same on every node and in the next job, as far as that can be."""
    return Path(os.path.relpath(path)) if contains(path) else path
