"""Find a board in photos, and write the corner file that calibrates a lens."""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from parfocal.cli._files import progress_bar, refuse_to_replace, write
from parfocal.cli.board import length
from parfocal.errors import Failure, InputError, as_input_error
from parfocal.terminal import print_text

if TYPE_CHECKING:
    from trainables.calibration.album import Album
    from trainables.calibration.boards import Board

BOARDS = (
    "chessboard:9x6 (inner corners), charuco:8x8 (squares), aprilgrid:6x6 (tags), circles:4x11, "
    "acircles:4x11, or learned"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("photos", metavar="PHOTO", nargs="+", type=Path, help="photos, directories or videos")
    add("--board", default="learned", help=f"{BOARDS} (the default)")
    add_board_arguments(parser)
    add("--out", type=Path, default=Path("corners.csv"), help="the corner file (corners.csv)")
    add("--force", action="store_true", help="replace files that exist")
    add("--json", action="store_true", help="print what each photo gave as JSON")


def add_board_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", help="the marker that a learned board shows (the shipped one)")
    add("--square", "--tile", metavar="LENGTH", help="a square's side, to give the board in mm")
    add("--frames", metavar="GLOB", action="append", default=[], help="only frames with such names")


def main(args: argparse.Namespace) -> int:
    if args.out.is_dir() or args.out.suffix.lower() != ".csv":
        raise InputError(f"--out names the corner file, such as corners.csv, and not {args.out}.")
    refuse_to_replace([args.out, args.out.with_suffix(".json")], force=args.force)
    from trainables.calibration.boards import parse_board
    from trainables.lens.corner_file import corner_files

    with as_input_error():
        board = parse_board(args.board, args.model)
        with find_corners(list_inputs(args.photos), board, args) as album:
            files = corner_files(args.out, album.corners, album.size, album.unit)
    write(files)

    counts = {frame: len(rows) for frame, rows in album.corners.items()}
    if args.json:
        about = json.loads(files[args.out.with_suffix(".json")])
        counts |= dict.fromkeys(album.left_out, 0)
        print(json.dumps({"corners": str(args.out), **about, "keypoints": counts}))
    else:
        photos = f"{len(counts)} of {len(counts) + len(album.left_out)} photos"
        print_text(f"{args.out}: {sum(counts.values())} keypoints in {photos}.")
    return 0


def name_left_out(causes: dict[str, str]) -> None:
    for frame, cause in causes.items():
        print_text(f"{frame}: left out, as {cause}.", file=sys.stderr)


@contextmanager
def find_corners(files: list[Path], board: Board, args: argparse.Namespace) -> Iterator[Album]:
    """With a progress bar, and a line for each photo that is left out.

    The frames of a video are temporary photos, which last until the context ends.
    """
    from trainables.calibration import video
    from trainables.calibration.album import detect
    from trainables.calibration.frame_selection import select_files

    millimetres = None if args.square is None else length("--square", args.square, "mm")
    videos = [file for file in files if file.suffix.lower() in video.SUFFIXES]
    with tempfile.TemporaryDirectory(prefix="parfocal-") as directory:
        photos = [file for file in files if file not in videos]
        if photos and videos:
            raise InputError(f"Give photos or videos, and not both: {videos[0]} is a video.")
        for name, file in (select_files(videos, args.frames) if videos else {}).items():
            photos += video.extract_candidates(file, Path(directory, name))
        if not videos:
            photos = list(select_files(photos, args.frames).values())
        with progress_bar("Finding the board", len(photos)) as advance:
            album = detect(board, photos, advance)
        if not videos:
            name_left_out(album.left_out)
        if not album.corners:
            raise Failure(f"No photo shows the board that --board {args.board} describes.")
        if videos:
            album = video.select_views(album)
        yield album.in_millimetres(millimetres) if millimetres else album


def list_inputs(paths: list[Path], extra_suffixes: tuple[str, ...] = ()) -> list[Path]:
    """Return the files among `paths`. A directory gives its videos only if it has no photos."""
    from trainables.calibration import video
    from trainables.photos import SUFFIXES, list_files

    try:
        return list_files(paths, (*SUFFIXES, *extra_suffixes))
    except ValueError:
        return list_files(paths, (*SUFFIXES, *extra_suffixes, *video.SUFFIXES))
