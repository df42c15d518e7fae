"""A folder on a disk, local or shared."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from parfocal.errors import StorageError

_TEMPORARY_SUFFIX = ".parfocal-partial"


class Disk:
    """A name is a file's or a folder's path inside. One that is absent is a FileNotFoundError."""

    def __init__(self, root: Path) -> None:
        self.address, self.root = root, root.absolute()

    def __str__(self) -> str:
        return str(self.address)

    def exists(self, name: str) -> bool:
        return (self.root / name).exists()

    def sizes(self, folder: str, after: str = "") -> dict[str, int]:
        """The files in a folder whose names come after that one, in order."""
        sizes = {}
        for file in filter(Path.is_file, sorted((self.root / folder).rglob("*"))):
            if (name := file.relative_to(self.root).as_posix()) > after:
                with suppress(FileNotFoundError):  # A temporary file has been renamed.
                    sizes[name] = file.stat().st_size
        return sizes

    def read(self, name: str, offset: int = 0) -> bytes:
        with (self.root / name).open("rb") as file:
            file.seek(offset)
            return file.read()

    def write(self, name: str, data: bytes) -> None:
        with self.writing(name) as file, disk_faults(self):
            file.write_bytes(data)

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        """A path on this machine that holds the file or folder."""
        (self.root / name).stat()
        yield self.root / name

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """A path at which to make a file or directory, which is then synced and moved to `name`."""
        temporary = self.root / make_temporary_name(name)
        try:
            with disk_faults(self):
                temporary.parent.mkdir(parents=True, exist_ok=True)
            yield temporary
            with disk_faults(self):
                for file in filter(Path.is_file, (temporary, *temporary.rglob("*"))):
                    with file.open("rb") as stream:
                        os.fsync(stream.fileno())
                _merge_path(temporary, self.root / name)
        finally:
            _remove_temporary(temporary)

    def move(self, source: str, target: str) -> None:
        """Move a file or directory. Files in `target` that `source` lacks stay."""
        with disk_faults(self):
            (self.root / target).parent.mkdir(parents=True, exist_ok=True)
            _merge_path(self.root / source, self.root / target)

    def remove(self, name: str) -> None:
        """Remove one file, and the directories below the top level that this leaves empty."""
        with disk_faults(self):
            (self.root / name).unlink(missing_ok=True)
        with suppress(OSError):
            for parent in PurePosixPath(name).parents[:-2]:
                (self.root / parent).rmdir()

    def tidy(self) -> None:
        """Remove empty logs, and what killed writers have left."""
        for pattern in (f".*{_TEMPORARY_SUFFIX}", f"*/.*{_TEMPORARY_SUFFIX}"):
            for temporary in self.root.glob(pattern):
                _remove_temporary(temporary)
        with suppress(OSError):
            for log in self.root.glob("logs/trial-*.log"):
                if not log.stat().st_size:
                    log.unlink()


def make_temporary_name(name: str) -> str:
    """Return a unique hidden name beside `name`."""
    path = PurePosixPath(name)
    return str(path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{_TEMPORARY_SUFFIX}"))


@contextmanager
def disk_faults(folder: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"{folder} cannot be written: {error.strerror or error}.") from None


def _merge_path(source: Path, target: Path) -> None:
    if source.is_dir() and not source.is_symlink() and target.is_dir():
        for child in source.iterdir():
            _merge_path(child, target / child.name)
        source.rmdir()
    else:
        source.replace(target)


def _remove_temporary(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()
