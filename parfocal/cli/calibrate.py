"""Calibrate a camera from photos or a video of a board, or from a corner file."""

import argparse
import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from parfocal.cli import detect
from parfocal.cli._corner_input import prepare_corner_file
from parfocal.errors import InputError
from parfocal.terminal import print_text

_MOST_LISTED = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    inputs = "photos, directories of them or videos; or a .csv, a corners.vnl, or .orpc files"
    add("inputs", metavar="INPUT", nargs="+", type=Path, help=inputs)
    add("--board", help=detect.BOARDS)
    detect.add_board_arguments(parser)
    add("--square-pixels", action="store_true", help="fix fx = fy")
    add("--principal-point", metavar="CX,CY", help="fix it at these pixels, or at the center")
    add("--one-camera", action="store_true", help="skip the check for several cameras")
    add("--size", metavar="WxH", help="the image size of a corner file that does not give it")
    add("--out", metavar="DIR", help="the lens goes to best/ in it (default: runs/INPUT)")
    add("--tracking", metavar="URI", help="the MLflow store (default: sqlite:///mlflow.db)")
    add("--json", action="store_true", help="print the findings as JSON")


def main(args: argparse.Namespace) -> int:
    from parfocal import search, space_file

    if "://" in (args.out or ""):
        raise InputError("--out must be a local folder.")
    variant = [*args.frames, "square" if args.square_pixels else "", args.principal_point or ""]
    words = re.findall(r"[^\W_]+", " ".join(variant))
    out = Path(args.out or Path("runs", "-".join([args.inputs[0].resolve().stem, *words])))
    with prepare_corner_file(args, out) as corners:
        space = space_file.shipped()["calibrate"]
        search.run(space, out=out, set=corners.config, tracking=args.tracking)

    best = out / "best"
    findings = json.loads((best / "calibration.json").read_bytes())
    if args.json:
        print(json.dumps({"lens": str(best), **findings, "left_out": corners.rejected_images}))
    else:
        print_text("\n".join(_summary(findings, best)))
    return 0


def _summary(findings: dict[str, Any], best: Path) -> Iterator[str]:
    from trainables.calibration.export import suggest_format

    metrics, wrong = findings["metrics"], findings["wrong_corners"]
    for frame, error in findings["wrong_frames"].items():
        yield f"Left out: {frame}, whose corners are {error:.1f} px off."
    for corner in wrong[:_MOST_LISTED]:
        yield "Left out: ({u:.1f}, {v:.1f}) in {frame}, {error:.1f} px off.".format(**corner)
    if wrong[_MOST_LISTED:]:
        yield f"The report lists all {len(wrong)} wrong corners."
    (fx, _, cx), (_, fy, cy), _ = findings["camera_matrix"]
    std = findings.get("intrinsics_std", {})  # A calibration stored by 0.2 has none.
    fx, fy, cx, cy = (
        f"{value:.1f} ± {std[name]:.1f}" if std.get(name) else f"{value:.1f}"
        for name, value in {"fx": fx, "fy": fy, "cx": cx, "cy": cy}.items()
    )
    yield (
        f"From {findings['frames']} frames: focal lengths {fx} and {fy} px, principal point "
        f"({cx}, {cy}), {'with a' if findings['network'] else 'no'} network."
    )
    if (aspect := findings.get("board_aspect", 1)) != 1:
        yield f"The board's squares have an aspect ratio of {aspect:.4f}, which the fit corrects."
    errors = {
        "held_out_rms": "Held-out error",
        "held_out_rms_opencv": f"  OpenCV's best ({findings['opencv_model']})",
        "held_out_rms_learned_board": "  with the board's learned shape",
        "test_rms": "Test frames",
        "test_rms_learned_board": "  with the board's learned shape",
    }
    yield from (f"{text}: {metrics[key]:.3f} px" for key, text in errors.items() if key in metrics)
    photometry = findings.get("photometry") or {}
    if photometry.get("used"):
        yield "The photometric step took a rough lens from {:.3f} to {:.3f} px.".format(
            *photometry["held_out_rms"]
        )
    if vignetting := photometry.get("vignetting"):
        yield "Vignetting leaves {rim:.1%} ± {uncertainty:.1%} at the outermost corner.".format(
            **vignetting
        )
    yield f"Trusted in {findings['trusted_share']:.0%} of the image."
    yield from findings["advice"]
    yield f"The report: {best / 'calibration.html'}"
    yield f"For other tools: parfocal export {shlex.quote(str(best))} --to {suggest_format(best)}"
