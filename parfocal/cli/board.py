"""Write a board of the learned marker: a true-to-scale PDF, and a PNG for screens."""

import argparse
import json
import re
from pathlib import Path
from typing import TYPE_CHECKING

from parfocal.cli._files import refuse_to_replace
from parfocal.errors import Failure, InputError, as_input_error, suggest
from parfocal.terminal import print_text

if TYPE_CHECKING:
    from trainables.marker.board import View

_PAPERS = {"A4": (210.0, 297.0), "A3": (297.0, 420.0), "Letter": (215.9, 279.4)}
_MILLIMETRES = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4, "ft": 304.8}
_NUMBER = r"\s*(\d{1,9}(?:\.\d*)?|\.\d+)\s*"
_LARGEST_MM = 5080  # PDF allows 200 inches.
_LARGEST_SCREEN = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", nargs="?", help="a marker search's best/ (the shipped marker)")
    add("--out", type=Path, default=Path("board.pdf"), help="the PDF; the PNG goes beside it")
    add("--paper", default="A4", help="A4, A3, Letter, or a size such as 600x400 or 24x36in (A4)")
    add(
        "--tile",
        metavar="LENGTH",
        help="a tile's side, such as 15mm (12.5mm, or as the camera needs)",
    )
    add("--focal", metavar="PIXELS", help="the focal length in pixels, or as 4.2mm with --pixel")
    add("--pixel", metavar="MICRONS", type=float, help="the width of a pixel on the sensor")
    add("--distance", metavar="LENGTH", help="from camera to board at the furthest, such as 0.6m")
    add("--screen", metavar="WxH", help="make the PNG fill a screen of so many pixels exactly")
    add("--force", action="store_true", help="replace files that exist")
    add("--json", action="store_true", help="print the layout as JSON")


def main(args: argparse.Namespace) -> int:
    if args.out.is_dir() or args.out.suffix.lower() not in ("", ".pdf"):
        raise InputError(f"--out names the PDF, such as board.pdf, and not {args.out}.")
    pdf, png = args.out.with_suffix(args.out.suffix or ".pdf"), args.out.with_suffix(".png")
    # Only its own marker reads a board, and a search that goes on replaces its best/.
    kept = pdf.with_name(f"{pdf.stem}_marker") if args.model else None
    refuse_to_replace([pdf, png, *filter(None, [kept])], force=args.force)

    from trainables.marker import load_marker, printing
    from trainables.marker.board import BEST_PIXELS, lay_out
    from trainables.marker.detection import check_detectable

    with as_input_error():
        paper, view = _paper(args.paper), _view(args)
        asked = None if args.tile is None else length("--tile", args.tile, "mm")
        board, tile = lay_out(paper, asked, view)
        marker = load_marker(args.model)
        check_detectable(marker, view.pixels(tile) if view else BEST_PIXELS)
        if args.screen:
            picture = printing.full_screen_picture(_screen(args.screen), marker.tile)
        else:
            picture = printing.screen_picture(board, marker.tile)
    try:
        pdf.parent.mkdir(parents=True, exist_ok=True)
        printing.write_pdf(pdf, board, marker.tile, tile, paper)
        picture.save(png)
        if kept:
            kept.mkdir(exist_ok=True)
            marker.save(kept)
    except OSError as error:
        raise Failure(f"The board could not be written: {error}") from None

    if args.json:
        layout = {"columns": board.columns, "rows": board.rows, "keypoints": board.keypoints}
        sizes = {"tile_mm": tile, "tile_pixels": view and view.pixels(tile), "paper_mm": paper}
        files = {"pdf": str(pdf), "png": str(png), "model": kept and str(kept)}
        print(json.dumps(files | layout | sizes))
    else:
        seen = f", {view.pixels(tile):.0f} px across in your photos" if view else ""
        print_text(
            f"{pdf}: {board.columns}×{board.rows} tiles of {tile:g} mm{seen}. Print it at 100%."
        )
        print_text(f"{png}: {picture.width}×{picture.height} pixels, for a screen.")
        if kept:
            print_text(f"{kept}: its marker. Give it as --model to detect and calibrate.")
    return 0


def length(option: str, text: str, unit: str) -> float:
    """Millimetres from `15mm` or `0.6 m`. A bare number is in `unit`."""
    match = re.fullmatch(rf"{_NUMBER}({'|'.join(_MILLIMETRES)})?\s*", text.lower())
    if not match or not float(match[1]):
        raise InputError(f"{option} {text} is not a length above 0, such as 15mm, 0.6m or 2in.")
    return float(match[1]) * _MILLIMETRES[match[2] or unit]


def _paper(text: str) -> tuple[float, float]:
    if size := _PAPERS.get(text.strip().capitalize()):
        return size
    units = "|".join(_MILLIMETRES)
    match = re.fullmatch(rf"({_NUMBER}(?:{units})?)\s*[x×]({_NUMBER}({units})?)\s*", text.lower())
    if not match:
        raise InputError(
            f"--paper {text} is neither a known paper nor a size such as 600x400. "
            + suggest(text, _PAPERS)
        )
    width, height = (length("--paper", match[i], match[5] or "mm") for i in (1, 3))
    if max(width, height) > _LARGEST_MM:
        raise InputError(f"--paper {text} is over the limit of {_LARGEST_MM} mm a side.")
    return width, height


def _screen(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*[xX×]\s*(\d+)\s*", text)
    if not match or max(map(int, match.groups())) > _LARGEST_SCREEN:
        raise InputError(f"--screen {text} is not like 1920x1080, up to {_LARGEST_SCREEN} a side.")
    return int(match[1]), int(match[2])


def _view(args: argparse.Namespace) -> View | None:
    from trainables.marker.board import View

    if args.focal is None and args.distance is None and args.pixel is None:
        return None
    if args.focal is None or args.distance is None:
        raise InputError("Give both --focal and --distance: together they fix a tile's size.")
    if args.pixel is not None:
        if not 0.1 <= args.pixel <= 100:
            raise InputError(f"--pixel {args.pixel:g} is not a width in microns, such as 1.4.")
        focal = 1000 * length("--focal", args.focal, "mm") / args.pixel
    elif (match := re.fullmatch(rf"{_NUMBER}(px)?", args.focal)) and float(match[1]) >= 100:
        focal = float(match[1])
    else:
        raise InputError(
            f"--focal {args.focal} is not a focal length of 100 pixels or more. For one in "
            "millimetres, add the width of the sensor's pixels, as in --pixel 1.4."
        )
    return View(focal, length("--distance", args.distance, "m"))
