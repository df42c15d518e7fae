"""Settings that are paths: what they hold, and how that reaches each node once."""

import fcntl
import hashlib
import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from parfocal.errors import InputError, StorageError
from parfocal.space import Settings
from parfocal.storage import Bucket, Disk, Folder, is_remote, open_folder

MAX_SHIPPED_BYTES = 2**30

_COMPANIONS = (".json", ".yaml", ".yml")
"""A file with one of these endings goes with the data file of the same name."""


@dataclass(frozen=True)
class Input:
    folder: Folder
    names: tuple[str, ...]
    """The file or folder that the setting names, and then its companions."""
    digest: str
    size: int
    is_shipped: bool = False
    """Whether this is Parfocal's own copy, which never changes."""

    @classmethod
    def at(cls, address: str) -> Input:
        """Raises InputError if nothing is there, or it cannot be read."""
        if not is_remote(address):
            path = Path(address).absolute()
            names = [name for name in _family(path.name) if path.with_name(name).exists()]
            try:
                return cls(Disk(path.parent), tuple(names), *_describe(path.parent, names))
            except OSError as error:
                raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from None
        whole = open_folder(address)
        assert isinstance(whole, Bucket)
        parent, _, name = whole.prefix.rpartition("/")
        bucket = Bucket(whole.bucket, parent)
        try:
            listings = {name: bucket.objects(name) for name in _family(name)}
        except StorageError as error:
            raise InputError(str(error)) from None
        if not listings[name]:
            raise InputError(f"{address} does not exist. Correct the address.")
        entries = [
            (key, e["ETag"], e["Size"]) for found in listings.values() for key, e in found.items()
        ]
        found = tuple(name for name in listings if listings[name])
        return cls(bucket, found, _digest(entries), sum(size for *_, size in entries))

    def shipped(self, out: Folder) -> Input:
        """A copy in `out`, which every node can reach. What is too large is left where it is."""
        if isinstance(self.folder, Bucket) or self.size > MAX_SHIPPED_BYTES:
            return self
        place = f"inputs/{self.digest[:16]}"
        if not out.exists(f"{place}.done"):
            with out.writing(place) as copy:
                copy.mkdir()
                for source in (self.folder.root / name for name in self.names):
                    (shutil.copytree if source.is_dir() else shutil.copy)(
                        source, copy / source.name
                    )
            with out.writing(f"{place}.done") as marker:
                marker.touch()
        inside = out.root / place if isinstance(out, Disk) else f"{out}/{place}"
        return replace(self, folder=open_folder(inside), is_shipped=True)

    def fetch(self, patience: float = 0) -> Path:
        """Its path on this machine. All the workers of a node share one download."""
        if isinstance(self.folder, Disk):
            if not self.folder.exists(self.names[0]):
                raise StorageError(
                    f"{self.folder.root / self.names[0]} is not on this node. Put it on storage "
                    "that the nodes share, or in S3."
                )
            return self.folder.root / self.names[0]
        cache = Disk(_cache())
        with (cache.root / f"{self.digest}.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not cache.exists(self.digest):
                with cache.writing(self.digest) as copy:
                    for name in self.names:
                        replace(self.folder, patience=patience).download(name, copy / name)
                    address = f"{self.folder}/{self.names[0]}"
                    if not self.is_shipped and Input.at(address).digest != self.digest:
                        raise StorageError(f"{address} has changed since the search started.")
        return cache.root / self.digest / self.names[0]


def localized(settings: Settings, inputs: dict[str, Input], patience: float = 0) -> Settings:
    """The settings with each input's path on this machine."""

    def localize_value(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: localize_value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [localize_value(item) for item in value]
        is_input = isinstance(value, str) and value in inputs
        return str(inputs[value].fetch(patience)) if is_input else value

    return localize_value(settings)


def list_input_files(directory: Path, names: Sequence[str]) -> dict[Path, os.stat_result]:
    """Return the status of each file among `names`, and of each below the directories there."""
    tops = [directory / name for name in names]
    paths = (p for top in tops for p in (top, *sorted(top.rglob("*", recurse_symlinks=True))))
    return {path: path.stat() for path in paths if path.is_file()}


def _cache() -> Path:
    folder = Path(tempfile.gettempdir(), f"parfocal-inputs-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise StorageError(f"{folder} belongs to another user. Set TMPDIR to a folder of your own.")
    return folder


def _family(name: str) -> list[str]:
    stem = PurePosixPath(name).stem
    return list(dict.fromkeys([name, *(stem + ending for ending in _COMPANIONS if stem != name)]))


def _describe(folder: Path, names: list[str]) -> tuple[str, int]:
    """A digest and a size. In a folder too large to ship, a file's time stands for its bytes."""
    tops = [folder / name for name in names]
    files = list_input_files(folder, names)
    size = sum(status.st_size for status in files.values())

    def version(path: Path) -> str:
        if size > MAX_SHIPPED_BYTES and path not in tops:
            return str(files[path].st_mtime_ns)
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    entries = [(str(p.relative_to(folder)), version(p), files[p].st_size) for p in files]
    return _digest(entries), size


def _digest(entries: list[tuple[str, str, int]]) -> str:
    return hashlib.sha256(repr(entries).encode()).hexdigest()
