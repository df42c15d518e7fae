"""Labelled photos on disk, read when they are asked for."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from zipfile import BadZipFile

import numpy as np
from scipy.io.matlab import MatReadError

from trainables.nvpo.scene import Scene, to_grey, unit
from trainables.photos import read_photo

Split = Literal["training", "validation", "test"]


@dataclass(frozen=True)
class Photos:
    paths: Sequence[Path]
    """For each scene, the file that `read` finds the rest from."""
    read: Callable[[Path], Scene]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Scene:
        return self.read(self.paths[index])


def labelled_photo(path: Path, camera: np.ndarray, directions: np.ndarray) -> Scene:
    return Scene(to_grey(read_photo(existing(path))), camera, unit(directions.astype(float)))


def existing(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"{path} is missing. Check data and layout.")
    return path


@contextmanager
def reading(path: Path) -> Iterator[Path]:
    """Names the file in whatever goes wrong while it is parsed."""
    existing(path)
    try:
        yield path
    except KeyError as error:
        raise ValueError(f"{path} lacks an entry: {error.args[0]}") from None
    except (ValueError, OSError, EOFError, IndexError, BadZipFile, MatReadError) as error:
        raise ValueError(f"{path}: {error}") from None


def listed(path: Path) -> list[str]:
    """The lines of a text file that are not blank."""
    with reading(path):
        return [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
