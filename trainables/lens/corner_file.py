"""Corner files: where each corner of a board was seen in each frame."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from trainables import sheet
from trainables.lens.frames import Capture, Size
from trainables.sheet import Row

FORMAT_VERSION = 1
MAX_SIDE = 100_000

_REQUIRED = ("frame", "board_x", "board_y", "u", "v")
_OPTIONAL = ("board_z", "split", "weight")
_NUMBER_FORMATS = (".10g", ".10g", ".4f", ".4f", ".3g")
_SPLITS = ("", "train", "training", "val", "valid", "validation", "test")


def read_corners(path: Path, size: Size | None = None) -> Capture:
    """The frames of a corner file, whatever the order of its rows.

    Raises ValueError with the file, the line and the cause.
    """
    with sheet.naming(path):
        rows = sheet.read_rows(path, _REQUIRED, _OPTIONAL)
        size = size or size_beside(path)
        numbers = _numbers(rows)
        _check_inside(rows, numbers[:, 3:5], size)
        return Capture.split(_by_frame(rows, numbers), _test_frames(rows), size)


def corner_files(
    path: Path,
    corners: Mapping[str, np.ndarray],
    size: Size,
    unit: str,
    extra_column: str = "sigma",
    **notes: Any,
) -> dict[Path, str]:
    """The text of a corner file, and of the .json beside it.

    Each frame has rows of board x and y, pixel u and v, and perhaps `extra_column`. `notes` join
    the .json.
    """
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(
        [*_REQUIRED, extra_column][: 1 + max(rows.shape[1] for rows in corners.values())]
    )
    for frame, rows in corners.items():
        for row in rows:
            writer.writerow([_as_text(frame), *map(format, row, _NUMBER_FORMATS)])
    about = {"version": FORMAT_VERSION, "width": size[0], "height": size[1], "board_unit": unit}
    text = json.dumps(about | notes, indent=2)
    return {path: table.getvalue(), path.with_suffix(".json"): text + "\n"}


def format_selected_rows(path: Path, select: Callable[[Iterable[str]], list[str]]) -> str:
    """Return the text of a corner file with only the frames that `select` returns of its names."""
    with sheet.naming(path):
        rows = sheet.read_rows(path, _REQUIRED)
        names = set(select(row.cells["frame"] for row in rows))
    table = io.StringIO()
    columns = [name for name in (*_REQUIRED, *_OPTIONAL) if any(name in r.cells for r in rows)]
    writer = csv.DictWriter(table, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for _, cells in rows:
        if cells["frame"] in names:
            writer.writerow(cells | {"frame": _as_text(cells["frame"])})
    return table.getvalue()


def parse_size(text: str) -> Size:
    """Width and height from `1280x800`."""
    match = re.fullmatch(r"\s*(\d+)\s*[xX×]\s*(\d+)\s*", text)
    if not match or not all(0 < int(side) <= MAX_SIDE for side in match.groups()):
        raise ValueError(f"size {text!r} is not like 1280x800, with sides up to {MAX_SIDE}.")
    return int(match[1]), int(match[2])


def size_beside(path: Path) -> Size:
    beside = path.with_suffix(".json")
    try:
        fields = {k.lower(): v for k, v in json.loads(beside.read_bytes()).items()}
        return parse_size(f"{float(fields['width']):g}x{float(fields['height']):g}")
    except FileNotFoundError:
        cause = "is missing"
    except json.JSONDecodeError as error:
        cause = f"is not JSON ({error})"
    except (AttributeError, KeyError, TypeError, ValueError):
        cause = "has no width and height in pixels"
    raise ValueError(
        f"the image size is unknown, as {beside.name} {cause}. Give it there as "
        '{"width": 1280, "height": 800}, or add --size 1280x800 (in a search: set size=).'
    )


def photometry_beside(path: Path) -> dict[str, Any] | None:
    """What `parfocal calibrate` has noted of the photos that the corners come from."""
    with suppress(OSError, ValueError, AttributeError):
        return json.loads(path.with_suffix(".json").read_bytes()).get("photometry")
    return None


def _as_text(name: str) -> str:
    """The name on one line, and such that a spreadsheet does not take it for a formula."""
    name = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in name)
    return name if name[0].isalnum() or name[0] in "_." else f"./{name}"


def _numbers(rows: list[Row]) -> np.ndarray:
    """(rows, 5) board x, y, z and pixel u, v, or (rows, 6) with weights."""
    columns = ["board_x", "board_y", "board_z", "u", "v", "weight"]
    for name in ("board_z", "weight"):
        if not any(cells.get(name) for _, cells in rows):
            columns.remove(name)
    numbers = sheet.numbers(rows, columns)
    if "weight" in columns and (invalid := np.flatnonzero(numbers[:, -1] <= 0)).size:
        line, cells = rows[invalid[0]]
        raise ValueError(f"line {line}: weight must be positive, got {cells['weight']}.")
    return numbers if "board_z" in columns else np.insert(numbers, 2, 0, axis=1)


def _check_inside(rows: list[Row], pixels: np.ndarray, size: Size) -> None:
    slack = 0.02 * max(size)  # Detectors refine a corner at the edge to just past it.
    outside = np.flatnonzero(((pixels < -slack) | (pixels > np.add(size, slack))).any(1))
    if len(outside):
        u, v = pixels[outside[0]]
        raise ValueError(
            f"line {rows[outside[0]].line}: the corner at ({u:g}, {v:g}) lies outside the "
            f"{size[0]}x{size[1]} image. Check the size, and that u is the horizontal pixel."
        )


def _by_frame(rows: list[Row], numbers: np.ndarray) -> dict[str, np.ndarray]:
    frames: dict[str, dict[tuple[float, ...], list[float]]] = defaultdict(dict)
    for (number, cells), corner in zip(rows, numbers.tolist(), strict=True):
        if not cells["frame"]:
            raise ValueError(f"line {number} names no frame. Give the frame on every line.")
        if frames[cells["frame"]].setdefault(tuple(corner[:3]), corner) != corner:
            raise ValueError(
                f"line {number}: frame {cells['frame']} already has this board corner at another "
                "pixel. Give each photo its own frame name."
            )
    return {name: np.array(sorted(frames[name].values())) for name in sorted(frames, key=_natural)}


def _natural(name: str) -> list[str | int]:
    """Orders frames the same with or without the leading zeros that a spreadsheet drops."""
    parts = re.split(r"(\d+)", name.lower())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def _test_frames(rows: list[Row]) -> set[str]:
    tested: dict[str, bool] = {}
    for number, cells in rows:
        split = cells.get("split", "").lower()
        if split not in _SPLITS:
            raise ValueError(f"line {number}: split is {cells['split']!r}. Write train or test.")
        if split and tested.setdefault(cells["frame"], split == "test") != (split == "test"):
            raise ValueError(
                f"line {number}: frame {cells['frame']} is marked both train and test. "
                "Split by whole frames."
            )
    return {frame for frame, test in tested.items() if test}
