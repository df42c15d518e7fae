"""Find the vanishing points of photos."""

import argparse
import json
import math
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from parfocal.cli._files import refuse_to_replace
from parfocal.errors import Failure, InputError, as_input_error
from parfocal.terminal import print_text

if TYPE_CHECKING:
    from trainables.nvpo import Detector
    from trainables.nvpo.view import View

FORMAT_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, camera = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("images", metavar="IMAGE", nargs="+", type=Path, help="photos, or folders of them")
    camera("--focal", metavar="PIXELS", type=float, help="the focal length (from EXIF, or assumed)")
    camera("--lens", metavar="BEST", help="the best/ of a lens search for this camera")
    add("--centre", metavar=("X", "Y"), nargs=2, type=float, help="the principal point in pixels")
    add("--model", metavar="BEST", help="the best/ of an nvpo search (the shipped detector)")
    add("--count", type=int, help="give this many points, confident or not")
    add("--iterations", type=int, help="updates by the learned optimizer (as it was trained)")
    add("--no-polish", action="store_true", help="give the network's own answer")
    add("--draw", "--out", metavar="PATH", type=Path, help="a folder for pictures, or one .png")
    add("--force", action="store_true", help="replace pictures that exist")
    add("--json", action="store_true", help="print one JSON document")


def main(args: argparse.Namespace) -> int:
    from trainables.nvpo import load_detector

    with as_input_error():
        images = list(dict.fromkeys(image for path in args.images for image in _photos(path)))
        detector, read = load_detector(args.model), _reader(args)
    pictures = _pictures(images, args.draw, force=args.force) if args.draw else {}

    reports: list[dict[str, Any]] = []
    for image in images:
        try:
            view = read(image)
        except ValueError as error:  # One bad photo does not cost the others their answers.
            print_text(error, file=sys.stderr)
            reports.append({"image": str(image), "error": str(error)})
            continue
        reports.append({"image": str(image), **_report(detector, view, pictures.get(image), args)})
        if not args.json:
            print_text(_describe(reports[-1]))
    if args.json:
        print(json.dumps({"version": FORMAT_VERSION, "images": reports}))
    return 2 if any("error" in report for report in reports) else 0


def _photos(path: Path) -> list[Path]:
    from trainables.photos import list_files

    return [path / photo.name for photo in list_files([path])] if path.is_dir() else [path]


def _reader(args: argparse.Namespace) -> Callable[[Path], View]:
    from trainables.lens import load_lens
    from trainables.nvpo.lens_view import lens_view
    from trainables.nvpo.view import pinhole_view

    if args.lens is None:
        return partial(pinhole_view, focal=args.focal, centre=args.centre)
    if args.centre:
        raise InputError("A lens has its own principal point. Give --lens or --centre, not both.")
    return partial(lens_view, lens=load_lens(args.lens))


def _pictures(images: list[Path], out: Path, *, force: bool) -> dict[Path, Path]:
    """Where each photo's picture goes."""
    single = out.suffix.lower() in (".png", ".jpg", ".jpeg")
    pictures = {image: out if single else out / f"{image.stem}_vanish.png" for image in images}
    if len(set(pictures.values())) < len(images):
        raise InputError(f"Two photos would be drawn to one file by --draw {out}. Draw them apart.")
    if {path.resolve() for path in pictures.values()} & {image.resolve() for image in images}:
        raise InputError(f"--draw {out} would replace a photo. Give another path.")
    refuse_to_replace(list(pictures.values()), force=force)
    return pictures


def _report(
    detector: Detector, view: View, picture: Path | None, args: argparse.Namespace
) -> dict[str, Any]:
    from trainables.nvpo.anchors import PROPOSALS
    from trainables.nvpo.drawing import COLOURS, save_drawing
    from trainables.nvpo.ranking import CONFIDENT

    try:
        directions, scores = detector.detect(
            view.image,
            view.camera,
            count=PROPOSALS if args.count is None else args.count,
            iterations=args.iterations,
            polish=not args.no_polish,
            orthogonal=view.source != "assumed",  # Right angles look wrong at a wrong focal length.
        )
    except ValueError as error:
        raise InputError(str(error)) from None
    directions, points = directions[: args.count or (scores >= CONFIDENT).sum()], []
    for index, direction in enumerate(directions):
        pixel = view.pixel(direction)
        point = {"direction": direction.tolist(), "score": float(scores[index])}
        point["pixel"] = None if pixel is None else pixel.tolist()
        points.append(point | ({"colour": [*COLOURS][index % len(COLOURS)]} if picture else {}))
    if picture:
        try:
            save_drawing(view.image, view.camera, directions, picture)
        except OSError as error:
            raise Failure(f"{picture} could not be written: {error}") from None

    (focal, _, cx), (_, _, cy), _ = view.camera.tolist()
    camera = {} if view.source == "lens" else {"focal": focal, "centre": [cx, cy]}
    if view.stale_exif_reason:
        camera["stale_exif"] = view.stale_exif_reason
    return {
        "size": list(view.image.shape[1::-1]),
        "camera": {"source": view.source, **camera},
        "points": points,
        **({"picture": str(picture)} if picture else {}),
    }


def _describe(report: dict[str, Any]) -> str:
    (width, height), camera = report["size"], report["camera"]
    about = "through the calibrated lens"
    if focal := camera.get("focal"):
        view = math.degrees(2 * math.atan(max(width, height) / 2 / focal))
        source = {"focal": "as given", "exif": "from EXIF", "assumed": "assumed"}[camera["source"]]
        about = f"focal length {focal:.1f} px ({view:.0f}° along the longer side), {source}"
    lines = [f"{report['image']}: {width}x{height}, {about}"]
    if "stale_exif" in camera:
        lines.append(f"  EXIF is ignored: {camera['stale_exif']}.")
    if camera["source"] == "assumed":
        lines.append("  The pixels hold, but the directions need the true --focal or --lens.")
    if not report["points"]:
        lines.append("  No vanishing point is confident.")
    else:
        lines.append(f"  score  {'direction (x, y, z)':<26}  pixel")
    for point in report["points"]:
        direction = " ".join(f"{value:8.5f}" for value in point["direction"])
        pixel = "({:.1f}, {:.1f})".format(*point["pixel"]) if point["pixel"] else "out of view"
        row = f"  {point['score']:5.2f}  {direction}  {pixel:<22}  {point.get('colour', '')}"
        lines.append(row.rstrip())
    if "picture" in report:
        lines.append(f"  Drawn in {report['picture']}")
    return "\n".join(lines)
