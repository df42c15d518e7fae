"""Tables in CSV, as programs, spreadsheets and people write them.

Errors are ValueErrors that name the line and the cause. `naming` adds the file.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

MAX_BYTES = 200 * 2**20

_LINES_ABOVE_HEADER = 50
_NOTATIONS = ((".", ""), (",", ""), (".", ",' \xa0\u202f"), (",", ".' \xa0\u202f"))
"""Decimal marks, each with the signs that may group its digits."""


class Row(NamedTuple):
    line: int
    cells: dict[str, str]
    """By column name, in lower case with underscores."""


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file before an error that reading it raises."""
    try:
        yield
    except (ValueError, OSError) as error:
        raise ValueError(f"{path}: {error}") from None


def read_rows(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> list[Row]:
    """The rows under the header that names the `required` columns, whatever the separator."""
    return parse_rows(read_lines(path), required, optional)


def read_lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over the limit of {MAX_BYTES // 2**20} MiB.")
        return path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except OSError as error:
        raise ValueError(str(error)) from None


def parse_rows(
    lines: list[str], required: Sequence[str], optional: Sequence[str] = ()
) -> list[Row]:
    try:
        return _rows(lines, required, optional)
    except csv.Error as error:
        raise ValueError(str(error)) from None


def numbers(rows: Sequence[Row], columns: Sequence[str]) -> np.ndarray:
    """(rows, columns) values, under the one decimal mark that suits them all."""
    texts = [row.cells.get(name, "").replace("−", "-") for row in rows for name in columns]
    furthest = 0
    for mark, group in _NOTATIONS:
        whole = rf"(\d{{1,3}}([{group}]\d{{3}})+|\d*)" if group else r"\d*"
        number = re.compile(rf"[+-]?(?=[{mark}]?\d){whole}([{mark}]\d*)?([eE][+-]?\d\d?)?")
        misfit = next((i for i, text in enumerate(texts) if not number.fullmatch(text)), None)
        if misfit is None:
            plain = str.maketrans(mark, ".", group)
            return np.reshape([float(text.translate(plain)) for text in texts], (-1, len(columns)))
        furthest = max(furthest, misfit)
    row, column = divmod(furthest, len(columns))
    raise ValueError(
        f"line {rows[row].line}: {columns[column]} is {texts[furthest]!r}, which is not a number "
        "written like those above it. Correct it, or remove the line."
    )


def _rows(lines: list[str], required: Sequence[str], optional: Sequence[str]) -> list[Row]:
    start, delimiter, columns = _header(lines, required)
    if twice := [name for name in (*required, *optional) if columns.count(name) > 1]:
        raise ValueError(f"line {start} has two columns named {twice[0]}. Remove one.")
    needed = 1 + max(columns.index(name) for name in required)
    rows = []
    for number, line in enumerate(lines[start:], start + 1):
        cells = _cells(line, delimiter)
        comment = line.startswith("#") and len(cells) < needed
        if comment or not any(cells) or line == lines[start - 1]:
            continue
        if len(cells) < needed or any(cells[len(columns) :]):
            raise ValueError(
                f"line {number} has {len(cells)} cells, and the header has {len(columns)}."
            )
        rows.append(Row(number, dict(zip(columns, cells, strict=False))))
    if not rows:
        raise ValueError("it has a header and no rows.")
    return rows


def _header(lines: list[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
    """The header's line number, its delimiter and its column names."""
    readings = [
        (number, delimiter, [_name(cell) for cell in _cells(line.lstrip("#"), delimiter)])
        for number, line in enumerate(lines[:_LINES_ABOVE_HEADER], 1)
        for delimiter in ",;\t| "
    ]
    closest = max(readings, key=lambda r: len(set(required) & set(r[2])), default=(0, ",", []))
    if missing := [name for name in required if name not in closest[2]]:
        raise ValueError(
            f"its header lacks {', '.join(missing)}. It needs the columns {', '.join(required)}."
        )
    return closest


def _cells(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.lower())
