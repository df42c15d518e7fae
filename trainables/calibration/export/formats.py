"""The files in which other tools keep a lens."""

import pprint
from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import numpy as np
import yaml

from trainables.calibration.export.models import FISHEYE, UNIFIED, Model, create_brown_model
from trainables.calibration.export.spline import SplineModel
from trainables.geometry import pinhole
from trainables.lens.frames import Size

type Models = dict[str, Model | SplineModel]


class Format(NamedTuple):
    file: str
    models: Models
    """By the tool's own names, the most usual first."""
    serialize: Callable[[str, list[float], Size], str]
    """From the model's name, its values and the image size to the file's text."""


def _opencv(model: str, values: list[float], size: Size) -> str:
    file = cv2.FileStorage(".yml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    file.write("image_width", size[0])
    file.write("image_height", size[1])
    file.write("fisheye_model", int(model == "fisheye"))
    file.write("camera_matrix", pinhole(*values[:4]))
    file.write("distortion_coefficients", np.array(values[4:])[:, None])
    return file.releaseAndGetString()


def _ros(model: str, values: list[float], size: Size) -> str:
    def matrix(rows: np.ndarray) -> dict[str, Any]:
        return {"rows": len(rows), "cols": rows.shape[1], "data": rows.ravel().tolist()}

    camera = pinhole(*values[:4])
    return _yaml(
        image_width=size[0],
        image_height=size[1],
        camera_name="camera",
        camera_matrix=matrix(camera),
        distortion_model=model,
        distortion_coefficients=matrix(np.array([values[4:]])),
        rectification_matrix=matrix(np.eye(3)),
        projection_matrix=matrix(camera @ np.eye(3, 4)),
    )


def _colmap(model: str, values: list[float], size: Size) -> str:
    fx, fy, cx, cy, *coefficients = values
    cells = 1, model, *size, fx, fy, cx + 0.5, cy + 0.5, *coefficients  # Its pixels start at 0.5.
    return "# CAMERA_ID, MODEL, WIDTH, HEIGHT, PARAMS[]\n" + " ".join(map(str, cells)) + "\n"


def _mrcal(model: str, values: list[float], size: Size) -> str:
    fields = {
        "lensmodel": model,
        "intrinsics": values,
        "extrinsics": [0] * 6,
        "imagersize": list(size),
    }
    return pprint.pformat(fields, width=100, compact=True, sort_dicts=False) + "\n"


def _kalibr(model: str, values: list[float], size: Size) -> str:
    camera, distortion = model.split("-")
    fields = {
        "cam_overlaps": [],
        "camera_model": camera,
        "intrinsics": values[8:] + values[:4],  # ξ comes first.
        "distortion_model": distortion,
        "distortion_coeffs": values[4:8],
        "resolution": list(size),
        "rostopic": "/cam0/image_raw",
    }
    return _yaml(cam0=fields)


def _yaml(**fields: Any) -> str:
    return yaml.safe_dump(fields, sort_keys=False, default_flow_style=None)


FORMATS = {
    "opencv": Format(
        "opencv.yml", {f"{n} coefficients": create_brown_model(n) for n in (5, 8, 12, 14)}, _opencv
    ),
    "opencv-fisheye": Format("opencv-fisheye.yml", {"fisheye": FISHEYE}, _opencv),
    "ros": Format(
        "camera_info.yaml",
        {
            "plumb_bob": create_brown_model(5),
            "rational_polynomial": create_brown_model(8),
            "equidistant": FISHEYE,
        },
        _ros,
    ),
    "colmap": Format(
        "cameras.txt",
        {
            "OPENCV": create_brown_model(4),
            "FULL_OPENCV": create_brown_model(8),
            "OPENCV_FISHEYE": FISHEYE,
        },
        _colmap,
    ),
    "mrcal": Format(
        "camera.cameramodel",
        {
            **{f"LENSMODEL_OPENCV{n}": create_brown_model(n) for n in (5, 8, 12)},
            "LENSMODEL_SPLINED_STEREOGRAPHIC": SplineModel(),
        },
        _mrcal,
    ),
    "kalibr": Format(
        "camchain.yaml",
        {
            "pinhole-radtan": create_brown_model(4),
            "pinhole-equidistant": FISHEYE,
            "omni-radtan": UNIFIED,
        },
        _kalibr,
    ),
}


def resolve_model_name(format_name: str, text: str) -> str:
    """Return the model of `format_name` that `text` names, ignoring case and affixes."""

    def normalize_name(name: str) -> str:
        name = name.lower().removeprefix("lensmodel_").removeprefix("pinhole-")
        return name.removesuffix(" coefficients")

    names = FORMATS[format_name].models
    for name in names:
        if normalize_name(name) == normalize_name(text):
            return name
    choices = ", ".join(name.removesuffix(" coefficients") for name in names)
    raise ValueError(f"--model must be one of {choices} for --to {format_name}, got {text!r}.")
