"""A journal on disk: each run appends to a segment of its own, under a lock that dies with it."""

import fcntl
import os
import time
from contextlib import ExitStack, suppress
from io import FileIO
from typing import IO

from parfocal.errors import StorageError
from parfocal.history import History
from parfocal.journal import segments
from parfocal.journal.codec import encode_record
from parfocal.records import Record
from parfocal.storage import Disk
from parfocal.storage.disk import disk_faults

_LOCK = "journal/driver.lock"
_SYNC_SECONDS = 1.0


class Writer:
    def __init__(self, out: Disk) -> None:
        self._out, self._synced = out, 0.0
        self._file: FileIO | None = None
        self.fault: str | None = None
        """Why writing has stopped. Nothing is written after it, so the journal stays readable."""
        lock_path = out.root / _LOCK
        self._created_paths = [p for p in (lock_path, *lock_path.parents) if not p.exists()]
        with disk_faults(out), ExitStack() as stack:
            lock_path.parent.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context(lock_path.open("a"))
            if not _acquire(lock, fcntl.LOCK_EX):
                time.sleep(0.1)  # `is_locked` holds it for an instant.
            # A writer that was rejected unlinks its lock file before releasing it.
            if not (_acquire(lock, fcntl.LOCK_EX) and os.fstat(lock.fileno()).st_nlink):
                raise segments.in_use(out)
            stack.callback(self._remove_unused_paths)
            reader = segments.Reader(out)
            self.past = History(reader.read())
            self._segment_index, self._record_count = reader.segment_count, reader.record_count
            self._open = stack.pop_all()

    def write(self, *records: Record) -> None:
        if self.fault:
            return
        lines = "".join(encode_record(record) + "\n" for record in records)
        try:
            with disk_faults(self._out):
                if self._file is None:
                    segment = self._out.root / segments.name(self._segment_index)
                    self._file = self._open.enter_context(FileIO(segment, "x"))
                    lines = segments.format_header(self._record_count) + lines
                data = lines.encode()
                while data:
                    data = data[self._file.write(data) :]
        except StorageError as error:
            self.fault = str(error)
        self._record_count += len(records)
        if time.monotonic() > self._synced + _SYNC_SECONDS:
            self.flush()

    def discard(self, name: str) -> None:
        """Remove a file once the records that outdate it are safe."""
        if not self.fault:
            with suppress(StorageError):
                self._out.remove(name)

    def flush(self) -> None:
        try:
            if self._file and not self.fault:
                with disk_faults(self._out):
                    os.fsync(self._file.fileno())
        except StorageError as error:
            self.fault = str(error)
        self._synced = time.monotonic()

    def close(self) -> None:
        with self._open, suppress(StorageError):
            self.flush()
            if self._file and not self.fault:
                segments.write_manifest(self._out, self._segment_index + 1, self._record_count)

    def _remove_unused_paths(self) -> None:
        """Remove the lock file and directories that this writer created, if it wrote no record."""
        if self._file is None:
            with suppress(OSError):
                for path in self._created_paths:
                    if path.is_dir():
                        path.rmdir()
                    else:
                        path.unlink()


def is_locked(out: Disk) -> bool:
    try:
        with (out.root / _LOCK).open() as file:
            return not _acquire(file, fcntl.LOCK_SH)
    except FileNotFoundError, NotADirectoryError:
        return False


def _acquire(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
