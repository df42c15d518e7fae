"""Replaces the export in `best/`, and keeps the files that users have added or changed there."""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from parfocal.errors import StorageError
from parfocal.storage import Folder
from parfocal.storage.disk import disk_faults, make_temporary_name

NAME = "best"


def replace_export(
    out: Folder, export: Callable[[Path], None], earlier_digests: dict[str, str]
) -> dict[str, str]:
    """Run `export`, move its files into `best/`, and return their digests by relative path.

    `best/` changes only once the new files are stored. A file there that `earlier_digests` does not
    identify stays, or moves to `replaced/` if a new file has its name.
    """
    staging = make_temporary_name(NAME)
    try:
        with out.writing(staging) as directory:
            with disk_faults(out):
                directory.mkdir()
            export(directory)
            files = filter(Path.is_file, directory.rglob("*"))
            digests = {f.relative_to(directory).as_posix(): _compute_digest(f) for f in files}
        backup = time.strftime("replaced/%Y-%m-%d-%H%M%S", time.gmtime())
        for name in _list_files(out) & (earlier_digests.keys() | digests.keys()):
            with disk_faults(out), out.reading(f"{NAME}/{name}") as file:
                is_exported = _compute_digest(file) in (
                    earlier_digests.get(name),
                    digests.get(name),
                )
            if is_exported and name not in digests:
                out.remove(f"{NAME}/{name}")
            elif not is_exported and name in digests:
                out.move(f"{NAME}/{name}", f"{backup}/{name}")
        out.move(staging, NAME)
    finally:
        with suppress(StorageError):
            for name in out.sizes(staging):
                out.remove(name)
    return digests


def has_files(out: Folder, digests: dict[str, str]) -> bool:
    return out.exists(NAME) and _list_files(out) >= digests.keys()


def _list_files(out: Folder) -> set[str]:
    return {name.removeprefix(f"{NAME}/") for name in out.sizes(NAME)}


def _compute_digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
