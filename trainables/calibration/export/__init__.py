"""A lens in another tool's model and file, with the error that this costs."""

from os import PathLike
from pathlib import Path

from trainables.calibration.export.conversion import Conversion, Converter
from trainables.calibration.export.formats import FORMATS, resolve_model_name
from trainables.calibration.export.observations import read_observations, write_observations
from trainables.lens import load_lens
from trainables.lens.lens import FILE

__all__ = [
    "FORMATS",
    "Conversion",
    "load_converter",
    "resolve_model_name",
    "suggest_format",
    "write_observations",
]


def load_converter(path: str | PathLike[str], tolerance: float | None = None) -> Converter:
    """Open the lens at `path`, as `load_lens` does, with the corners that are stored beside it."""
    lens = load_lens(path)
    directories = (d for d in (Path(path), Path(path, "best")) if (d / FILE).is_file())
    # A lens file with another name is a copy, and the corners beside it may be another camera's.
    directory = next(directories, Path(path).parent if Path(path).name == FILE else None)
    return Converter(lens, read_observations(directory) if directory else None, tolerance)


def suggest_format(directory: Path) -> str:
    """Return the first `--to` format that can hold the lens in `directory`."""
    converter = load_converter(directory)
    return next((name for name in FORMATS if converter.can_hold(name)), "maps")
