"""Straighten photos through a calibrated lens."""

import argparse
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from parfocal.cli._files import refuse_to_replace
from parfocal.errors import InputError, as_input_error
from parfocal.terminal import print_text

if TYPE_CHECKING:
    from trainables.calibration.views import View
    from trainables.lens import Lens


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("lens", metavar="LENS", help="the best/ of a calibration or a lens search")
    add("images", metavar="IMAGE", nargs="+", type=Path, help="photos by its camera, or folders")
    add("--out", type=Path, default=Path("undistorted"), help="the folder (undistorted)")
    add_view_arguments(parser)
    add("--remove-vignetting", action="store_true", help="brighten what the lens has dimmed")
    add("--force", action="store_true", help="replace earlier results")


def add_view_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--view", type=str.lower, choices=("pinhole", "equirectangular"), help="(pinhole)")
    add("--fov", metavar="DEGREES", type=float, help="across the view (what the photo fills; 360)")


def chosen_view(lens: Lens, args: argparse.Namespace) -> View:
    from trainables.calibration.views import VIEWS

    with as_input_error():
        return VIEWS[args.view or "pinhole"](lens, args.fov)


def main(args: argparse.Namespace) -> int:
    import numpy as np

    from trainables.calibration.straightening import straighten
    from trainables.lens import load_lens
    from trainables.photos import check_size, list_files

    with as_input_error():
        lens, photos = load_lens(args.lens), list_files(args.images)
        for photo in photos:
            check_size(photo, lens.size)
    if args.remove_vignetting and not lens.falloff:
        raise InputError(f"{args.lens} has no vignetting. Calibrate from photos to measure it.")
    results = [args.out / photo.name for photo in photos]
    if twice := [path for path, count in Counter(results).items() if count > 1]:
        raise InputError(f"Two photos are named {twice[0].name}. Give each folder its own --out.")
    if {path.resolve() for path in results} & {photo.resolve() for photo in photos}:
        raise InputError(f"{args.out} holds the photos themselves. Change --out.")
    refuse_to_replace(results, force=args.force)

    view = chosen_view(lens, args)
    maps = view.maps(lens)
    gain = 1 / lens.vignetting(np.stack(maps, -1)) if args.remove_vignetting else None
    with as_input_error():
        args.out.mkdir(parents=True, exist_ok=True)
        for photo, result in zip(photos, results, strict=True):
            straighten(photo, maps, result, gain)
    (focal, _, cx), (_, _, cy), _ = view.matrix
    print_text(
        f"{args.out}: {len(photos)} of {view.size[0]}x{view.size[1]}, with a focal length of "
        f"{focal:.3f} px and the centre at ({cx:g}, {cy:g})."
    )
    return 0
