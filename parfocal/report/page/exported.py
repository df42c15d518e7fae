"""The winner's pictures and test scores, to be put into the page."""

import base64
import json
import mimetypes
from contextlib import suppress
from typing import Any, NamedTuple

from parfocal.storage import Folder

_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".svg")
_MOST_BYTES = 8 * 2**20


class Contents(NamedTuple):
    pictures: dict[str, str]
    """Data URIs by name. In an <img>, even an SVG runs no script."""
    metrics: dict[str, Any]
    others: list[str]


def contents(out: Folder) -> Contents:
    found, room = Contents({}, {}, []), _MOST_BYTES
    for path, size in out.sizes("best").items():
        name = path.removeprefix("best/")
        if name.lower().endswith(_PICTURES) and size <= room:
            found.pictures[name] = data_uri(out, path)
            room -= size
            continue
        found.others.append(name)
        if name == "metrics.json" and size <= room:
            with suppress(ValueError, TypeError):
                found.metrics.update(json.loads(out.read(path)))
    return found


def data_uri(out: Folder, name: str) -> str:
    return (
        f"data:{mimetypes.guess_type(name)[0]};base64,{base64.b64encode(out.read(name)).decode()}"
    )
