"""Turns the inputs of `parfocal calibrate` into a corner file that has been checked."""

import argparse
import io
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from parfocal.cli import detect
from parfocal.cli._files import progress_bar, write
from parfocal.errors import InputError, as_input_error

if TYPE_CHECKING:
    from trainables.calibration.album import Album

_CORNER_FILE = "corners.csv"


class CornerInput(NamedTuple):
    config: dict[str, Any]
    """The values of `CalibrationConfig` that the command sets."""
    rejected_images: dict[str, str] | None
    """The cause for each. None for a corner file in Parfocal's own format."""


@contextmanager
def prepare_corner_file(args: argparse.Namespace, out: Path) -> Iterator[CornerInput]:
    """Write the corners to `out` if they need converting. A rejected search undoes that."""
    from trainables.calibration.report.detections import get_picture_path

    path = out / _CORNER_FILE
    with as_input_error():
        album, picture = _read_album(args)
        if album is None and not args.frames:
            files, source = {}, {"data": str(args.inputs[0])}
            source |= {"size": args.size} if args.size else {}
            constraints = _check_input(args.inputs[0], args.size, args)
        else:
            files = _format_album(album, path) if album else _format_selection(args, path)
            source = {"data": str(path)}
            with tempfile.TemporaryDirectory() as directory:
                write({Path(directory, file.name): text for file, text in files.items()})
                constraints = _check_input(Path(directory, _CORNER_FILE), None, args)
        for file, text in files.items():
            if file.exists() and file.read_bytes() != text.encode():
                raise InputError(f"{out} holds other corners, in {file.name}. Change --out.")
        new_paths = [file for file in files if not file.exists()]
        write(files)
        if picture and not get_picture_path(path).exists():
            new_paths.append(get_picture_path(path))
            new_paths[-1].write_bytes(picture)
    try:
        yield CornerInput(source | constraints, album.left_out if album else None)
    except InputError:
        for file in new_paths:
            file.unlink()
        if new_paths:
            with suppress(OSError):
                out.rmdir()
        raise


def _read_album(args: argparse.Namespace) -> tuple[Album | None, bytes | None]:
    """Return the corners, or None for a corner file of ours, and a JPEG of them on the photos."""
    from trainables.calibration import foreign, video
    from trainables.lens.corner_file import parse_size
    from trainables.photos import SUFFIXES

    files = detect.list_inputs(args.inputs, (".orpc",))

    def filter_files(*suffixes: str) -> list[Path]:
        return [file for file in files if file.suffix.lower() in suffixes]

    if orpc_files := filter_files(".orpc"):
        layout = next(iter(filter_files(".dsc")), None)
        return foreign.read_orpc(orpc_files, layout, args.frames), None
    if len(files) == 1 and filter_files(".vnl"):
        size = parse_size(args.size) if args.size else None
        return foreign.read_vnl(files[0], size, args.frames), None
    if not filter_files(*SUFFIXES, *video.SUFFIXES):
        if len(files) > 1:
            raise InputError("Give photos, or one corner file.")
        return None, None
    if not args.board:
        raise InputError(f"Photos need --board {detect.BOARDS}.")
    return _detect_corners(files, args)


def _detect_corners(files: list[Path], args: argparse.Namespace) -> tuple[Album, bytes]:
    from trainables.calibration.boards import parse_board
    from trainables.calibration.photometry import refined
    from trainables.calibration.report.detections import draw_detections

    board = parse_board(args.board, args.model)
    with detect.find_corners(files, board, args) as album:
        _require_enough_frames(album)
        with progress_bar("Fitting the pixels", len(album.corners)) as advance:
            better = refined(album, board.pattern, advance)
        detect.name_left_out({f: why for f, why in better.left_out.items() if f in album.corners})
        _require_enough_frames(better)
        draw_detections(better).savefig(picture := io.BytesIO(), format="jpeg")
    return better, picture.getvalue()


def _require_enough_frames(album: Album) -> None:
    from trainables.lens.frames import MIN_TRAINING_FRAMES

    if len(album.corners) < MIN_TRAINING_FRAMES:
        raise InputError(
            f"Too few usable photos: {len(album.corners)}. A lens needs {MIN_TRAINING_FRAMES}, "
            "and a good one a dozen."
        )


def _format_album(album: Album, path: Path) -> dict[Path, str]:
    from trainables.lens.corner_file import corner_files

    _require_enough_frames(album)
    notes = {"photometry": album.photometry} if album.photometry else {}
    return corner_files(path, album.corners, album.size, album.unit, album.extra_column, **notes)


def _format_selection(args: argparse.Namespace, path: Path) -> dict[Path, str]:
    """Return a copy of the user's corner file with the frames that match `--frames`."""
    from trainables.calibration.frame_selection import select_frames
    from trainables.lens import corner_file

    source = args.inputs[0]
    text = corner_file.format_selected_rows(source, partial(select_frames, patterns=args.frames))
    size = corner_file.parse_size(args.size) if args.size else corner_file.size_beside(source)
    about = {"version": corner_file.FORMAT_VERSION, "width": size[0], "height": size[1]}
    return {path: text, path.with_suffix(".json"): json.dumps(about, indent=2) + "\n"}


def _check_input(data: Path, size: str | None, args: argparse.Namespace) -> dict[str, Any]:
    """Raise ValueError if the corners give no lens. Return the constraints that the options set."""
    from trainables.calibration.camera_groups import require_one_camera
    from trainables.calibration.trainable import CalibrationConfig, CalibrationTrainable

    frames = CalibrationConfig(data=data, size=size).lens.capture().training
    constraints: dict[str, Any] = {"square_pixels": True} if args.square_pixels else {}
    if args.principal_point:
        constraints["principal_point"] = _parse_principal_point(args.principal_point, frames.size)
    if not args.one_camera:
        require_one_camera(frames)
    CalibrationTrainable.check(CalibrationConfig(data=data, size=size, **constraints))
    return constraints


def _parse_principal_point(text: str, size: tuple[int, int]) -> tuple[float, float]:
    if text.strip().lower() in ("center", "centre"):
        return (size[0] - 1) / 2, (size[1] - 1) / 2
    try:
        cx, cy = map(float, text.strip("() ").split(","))
    except ValueError:
        message = f"--principal-point must be center or like 639.5,359.5, got {text!r}."
        raise InputError(message) from None
    return cx, cy
