"""Write a lens in another tool's format, and say how many pixels that costs."""

import argparse
import json
import math
from pathlib import Path
from typing import Any

from parfocal.cli import undistort
from parfocal.cli._files import refuse_to_replace, write
from parfocal.errors import Failure, InputError, as_input_error
from parfocal.terminal import print_text

_TOOLS = ("opencv", "opencv-fisheye", "ros", "colmap", "mrcal", "kalibr", "maps")
_CORNER_ERROR_ROWS = (
    ("held_out_rms", "Held-out corners", "held_out_rms_opencv", "OpenCV's fit of this model"),
    ("train_rms", "Training corners", "train_rms_lens", "the lens"),
    ("test_rms", "Test corners", "", ""),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("lens", metavar="LENS", help="the best/ of a calibration or a lens search")
    add("--to", required=True, type=str.lower, choices=_TOOLS, help="the format")
    add("--out", type=Path, help="the file (default: the tool's usual name)")
    add("--model", help="the format's model, such as plumb_bob or 14 (the simplest that ties)")
    add("--tolerance", metavar="PIXELS", type=float, help="the maximum RMS distance from the lens")
    undistort.add_view_arguments(parser)
    add("--force", action="store_true", help="replace a file that exists")
    add("--json", action="store_true", help="print the file, the model and the error as JSON")


def main(args: argparse.Namespace) -> int:
    if args.to != "maps" and (args.view or args.fov):
        raise InputError("--view and --fov go with --to maps.")
    if args.to == "maps" and args.model:
        raise InputError("--model does not apply to --to maps. Choose a --view.")
    if args.tolerance is not None and not args.tolerance > 0:
        raise InputError(f"--tolerance must be positive, got {args.tolerance:g}.")
    from trainables.calibration.export import FORMATS

    out = args.out or Path("maps.npz" if args.to == "maps" else FORMATS[args.to].file)
    refuse_to_replace([out], force=args.force)
    report = {"file": str(out), **(_write_maps if args.to == "maps" else _write_model)(args, out)}
    if args.json:
        print(json.dumps(report))
    else:
        print_text(_format_report(report))
    return 0


def _write_maps(args: argparse.Namespace, path: Path) -> dict[str, Any]:
    import numpy as np

    from trainables.lens import load_lens

    with as_input_error():
        lens = load_lens(args.lens)
    view = undistort.chosen_view(lens, args)
    x, y = view.maps(lens)
    with as_input_error():
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            np.savez(file, map_x=x, map_y=y, camera_matrix=view.matrix)
    return {"model": f"{args.view or 'pinhole'} view", "rms": 0.0, "worst": 0.0}


def _write_model(args: argparse.Namespace, path: Path) -> dict[str, Any]:
    from trainables.calibration.export import load_converter, resolve_model_name

    with as_input_error():
        model_name = resolve_model_name(args.to, args.model) if args.model else None
        converter = load_converter(args.lens, args.tolerance)
    try:
        model, text, lens_error, corner_errors = converter.convert(args.to, model_name)
    except ValueError as error:
        raise Failure(str(error)) from None
    write({path: text})
    return {"model": model, **lens_error._asdict(), **corner_errors._asdict()}


def _format_report(report: dict[str, Any]) -> str:
    lines = [
        "{file}: {model}, {rms:.3f} px RMS from the lens, and {worst:.3f} px at worst.".format_map(
            report
        )
    ]
    if degrees := round(math.degrees(math.hypot(*report.get("rotation", ()))), 2):
        lines.append(f"  Its camera frame is rotated by {degrees:.2f}° from the lens's.")
    for key, label, baseline_key, baseline_label in _CORNER_ERROR_ROWS:
        if report.get(key) is not None:
            line = f"  {label}: {report[key]:.3f} px RMS"
            if report.get(baseline_key) is not None:
                line += f" ({baseline_label}: {report[baseline_key]:.3f})"
            lines.append(line + ".")
    return "\n".join(lines)
