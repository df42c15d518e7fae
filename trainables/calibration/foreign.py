"""The corner files of other tools: mrcal's corners.vnl and Deltille's .orpc."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path

import numpy as np

from trainables import sheet
from trainables.calibration.album import Album
from trainables.calibration.frame_selection import select_files, select_frames
from trainables.lens.corner_file import parse_size, size_beside
from trainables.lens.frames import Size
from trainables.photos import read_photo
from trainables.sheet import Row

_VNL_HEADER = re.compile(r"(?i)(?!\s*##)(?=.*\bfilename\b)(?=.*\bx\b)(?=.*\by\b)")


def read_vnl(path: Path, size: Size | None, patterns: Sequence[str] = ()) -> Album:
    """It lists a board's corners row by row. Where the rows break is seen from their pixels.

    Only the images that match `patterns` are read, if any are given.
    """
    with sheet.naming(path):
        rows = _read_vnl_rows(path)
        names = select_frames((row.cells["filename"] for row in rows), patterns)
        frames: dict[str, list[np.ndarray]] = {name: [] for name in names}
        rows = [row for row in rows if row.cells["filename"] in frames]
        for row, corner in zip(rows, _parse_vnl_corners(rows), strict=True):
            frames[row.cells["filename"]].append(corner)
        arrays = {name: np.array(corners) for name, corners in frames.items()}
        found = {name: xyw for name, xyw in arrays.items() if np.isfinite(xyw).any()}
        if not found:
            raise ValueError("no image in it has corners.")
        count = max(map(len, found.values()))
        if odd := next((name for name, xyw in found.items() if len(xyw) != count), None):
            raise ValueError(f"{odd} has {len(found[odd])} lines, and the board {count} corners.")
        corners = np.stack(list(found.values()))
        places = _grid(corners[..., :2])
        has_weights = np.nanmin(corners[..., 2]) < np.nanmax(corners[..., 2])
        return Album(
            size or _size_of(path, next(iter(found))),
            {
                name: np.hstack([places, xyw if has_weights else xyw[:, :2]])[
                    np.isfinite(xyw[:, 0])
                ]
                for name, xyw in found.items()
            },
            {name: "no board was found" for name in frames if name not in found},
            extra_column="weight",
        )


def read_orpc(paths: Sequence[Path], layout: Path | None, patterns: Sequence[str] = ()) -> Album:
    """Each board of a target becomes a frame of its own, so their poses (.tp) are not needed."""
    boards = _read_dsc(layout or _dsc_near(paths[0]))
    corners, sizes = defaultdict(list), set()
    for file_name, path in select_files(paths, patterns).items():
        with sheet.naming(path):
            text = path.read_text(encoding="utf-8-sig")
            head = dict(re.findall(r"^\s*(\w+)\s*:\s*(\S+)", text.lower(), re.MULTILINE))
            if not {"width", "height"} <= head.keys():
                raise ValueError("its header has no width and height.")
            sizes.add(parse_size(f"{head['width']}x{head['height']}"))
            if len(sizes) > 1:
                raise ValueError("its image size differs from that of the files before it.")
            stem = file_name.removesuffix(path.suffix)
            for line, cells in _lines(text):
                if ":" in cells[0]:
                    continue
                try:
                    board, point, ordered, u, v = map(float, cells)
                    if ordered and min(board, point) >= 0:
                        name = stem + (f"/{board:g}" if len(boards) > 1 else "")
                        corners[name].append([*boards[int(board)][int(point)], u, v])
                except (ValueError, LookupError):
                    raise ValueError(f"line {line} is no corner of the .dsc's boards.") from None
    return Album(sizes.pop(), {name: np.array(rows) for name, rows in corners.items()}, unit="dsc")


def _read_vnl_rows(path: Path) -> list[Row]:
    """Remove vnlog's comments, and supply mrgingham's header if the file has none."""
    lines = sheet.read_lines(path)
    has_header, header_line = False, 0
    for index, line in enumerate(lines):
        if not has_header and _VNL_HEADER.match(line):
            has_header, lines[index] = True, re.sub(r"\s+#.*", "", line)
        else:
            lines[index] = re.sub(r"(^|\s)#.*", "", line)
    if not has_header:
        lines, header_line = ["filename x y level", *(" ".join(s.split()) for s in lines)], 1
    rows = sheet.parse_rows(lines, ("filename", "x", "y"))
    return [Row(row.line - header_line, row.cells) for row in rows]


def _parse_vnl_corners(rows: list[Row]) -> np.ndarray:
    """Return (rows, 3) x, y and weight, as mrcal reads them. A missing corner is all NaN."""
    column = "weight" if "weight" in rows[0].cells else "level"
    default = {column: "1" if column == "weight" else "0"}
    rows = [Row(line, default | {k: v for k, v in cells.items() if v}) for line, cells in rows]
    is_given = [all(row.cells.get(name) != "-" for name in ("x", "y", column)) for row in rows]
    corners = np.full((len(rows), 3), np.nan)
    corners[is_given] = sheet.numbers(list(compress(rows, is_given)), ("x", "y", column))
    is_missing = (corners < 0).any(1)
    if column == "level":
        corners[:, 2] = 0.5 ** corners[:, 2]  # Each level halves the resolution.
    corners[is_missing | (corners[:, 2] == 0)] = np.nan
    return corners


def _grid(pixels: np.ndarray) -> np.ndarray:
    """The (n, 2) places under which (frames, n, 2) pixels lie on the smoothest grids."""
    frames, count, _ = pixels.shape

    def roughness(width: int) -> float:
        grids = pixels.reshape(frames, -1, width, 2)
        return sum(np.nanmean(np.abs(np.diff(grids, 2, axis))) for axis in (1, 2))

    widths = [width for width in range(3, count // 3 + 1) if count % width == 0]
    if not widths:
        raise ValueError(f"{count} corners make no board with three or more along each side.")
    return np.column_stack(np.divmod(np.arange(count), min(widths, key=roughness))[::-1])


def _size_of(path: Path, image: str) -> Size:
    if (path.parent / image).is_file():
        height, width, _ = read_photo(path.parent / image, upright=False).shape
        return width, height
    return size_beside(path)


def _dsc_near(path: Path) -> Path:
    for folder in path.parents[:2]:
        if len(found := [file for file in folder.iterdir() if file.suffix.lower() == ".dsc"]) == 1:
            return found[0]
    raise ValueError(f"{path} needs the .dsc file of its board. Name one among the inputs.")


def _read_dsc(path: Path) -> dict[int, dict[int, tuple[float, float]]]:
    """Return each board's points by id. A board's line has four cells, and a corner's six."""
    boards: dict[int, list[tuple[int, int, float, float]]] = {}
    with sheet.naming(path):
        for _, cells in _lines(path.read_text(encoding="utf-8-sig")):
            if len(cells) == 4:
                corners = boards[int(cells[0])] = []
            elif len(cells) == 6 and boards:
                corners.append((int(cells[1]), int(cells[2]), float(cells[3]), float(cells[4])))
        if not any(boards.values()):
            raise ValueError("it describes no board.")
    return {index: _assign_point_ids(corners) for index, corners in boards.items() if corners}


def _assign_point_ids(
    corners: list[tuple[int, int, float, float]],
) -> dict[int, tuple[float, float]]:
    """`corners` has the column, row, x and y of each. A triangular board's ids have gaps."""
    column_count = 1 + max(column for column, *_ in corners)
    if len(corners) == column_count * len({row for _, row, *_ in corners}):
        return {index: (x, y) for index, (*_, x, y) in enumerate(corners)}
    return {row * column_count + column: (x, y) for column, row, x, y in corners}


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(text.splitlines(), 1):
        if cells := re.findall(r"[^\s,;]+", line):
            yield number, cells
