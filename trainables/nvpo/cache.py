"""Prepared scenes on disk, so that the workers of a machine render each only once."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load, save_file

Example = tuple[np.ndarray, ...]
"""A scene's inputs, then its directions."""


def cached(name: str, prepare: Callable[[], Example]) -> Example:
    """What `prepare` gives. A file that cannot be read or written costs only time."""
    path = Path(torch.hub.get_dir(), "parfocal-scenes", _version(), f"{name}.safetensors")
    with suppress(OSError, SafetensorError):
        arrays = load(path.read_bytes())
        return tuple(arrays[key] for key in sorted(arrays, key=int))
    example = tuple(map(np.ascontiguousarray, prepare()))
    with suppress(OSError, SafetensorError):
        path.parent.mkdir(parents=True, exist_ok=True)
        save_file({str(i): array for i, array in enumerate(example)}, path)  # It is atomic.
    return example


@cache
def _version() -> str:
    """A digest of the code that renders and prepares scenes."""
    package = Path(__file__).parent
    digest = hashlib.sha256(f"{cv2.__version__} {np.__version__}".encode())
    for source in [package.parent / "geometry.py", *sorted(package.rglob("*.py"))]:
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]
