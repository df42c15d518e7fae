"""What a calibration leaves beside its lens: figures for programs, and one page for people."""

import base64
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from trainables.calibration.assessment import Assessment
from trainables.calibration.export import write_observations
from trainables.calibration.report import plots
from trainables.calibration.report.advice import advice
from trainables.calibration.report.detections import get_picture_path
from trainables.lens import Lens

FORMAT_VERSION = 1


def write(
    assessment: Assessment,
    lens: Lens,
    photometry: dict[str, Any] | None,
    corner_file: Path,
    folder: Path,
) -> None:
    write_observations(assessment.bundle.frames, None, folder)
    findings = _findings(assessment) | {"photometry": photometry}
    for name, document in (("metrics", assessment.metrics), ("calibration", findings)):
        (folder / f"{name}.json").write_text(json.dumps(document, indent=2) + "\n")
    figures = {
        "image.png": plots.across_the_image(assessment),
        "directions.png": plots.draw_residual_directions(assessment),
        "frames.png": plots.by_frame(assessment),
    } | ({"vignetting.png": plots.vignetting(lens)} if lens.falloff else {})
    pictures = {}
    for name, figure in figures.items():
        figure.savefig(folder / name)
        pictures[name] = base64.b64encode((folder / name).read_bytes()).decode()
    with suppress(FileNotFoundError):
        pictures["detections.jpg"] = base64.b64encode(
            get_picture_path(corner_file).read_bytes()
        ).decode()
    loader = FileSystemLoader(Path(__file__).parent)
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    page = pages.get_template("calibration.html.jinja").render(findings, pictures=pictures)
    (folder / "calibration.html").write_text(page, "utf-8", errors="replace")


def _findings(assessment: Assessment) -> dict[str, Any]:
    lens, frames = assessment.bundle.lens, assessment.bundle.frames
    rays = lens.inverse(frames.pixels[frames.seen])
    return {
        "version": FORMAT_VERSION,
        "size": lens.size,
        "camera_matrix": lens.matrix.tolist(),
        "intrinsics_std": assessment.intrinsics_std,
        "board_aspect": assessment.board_aspect,
        "network": bool(lens.active_blocks),
        "frames": len(frames),
        "corners": len(rays),
        "degrees_off_axis": float(rays[:, 2].min().acos().rad2deg()),
        "trusted_share": float(lens.trusted(lens.plane.grid(200)).float().mean()),
        "metrics": assessment.metrics,
        "opencv_model": assessment.opencv_model,
        "wrong_corners": [corner._asdict() for corner in assessment.screening.wrong_corners],
        "wrong_frames": assessment.screening.wrong_frames,
        "advice": list(advice(assessment)),
    }
