"""A journal in S3, which cannot append: a thread writes a segment each second, under a lease.

The lease only tells a newcomer whether to wait. What keeps two drivers apart is that a segment is
created only if it is absent, so the one that comes second stops.
"""

import threading
import time
import uuid
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from parfocal.errors import InputError, StorageError
from parfocal.history import History
from parfocal.journal import segments
from parfocal.journal.codec import encode_record
from parfocal.records import Record
from parfocal.storage import Bucket

LEASE_SECONDS = 10

_LEASE = "journal/driver.lease"
_WRITE_SECONDS, _RENEW_SECONDS = 1.0, 2.0
_SEGMENTS_PER_PACK = 100


def lease(out: Bucket) -> str | None:
    """A tag of the lease, if it holds. The tag changes for as long as its driver lives."""
    try:
        age, tag = out.age(_LEASE)
    except FileNotFoundError:
        return None
    return tag if age < LEASE_SECONDS else None


class Writer:
    def __init__(self, out: Bucket) -> None:
        first = held = lease(out)
        while held:
            if held != first:
                raise segments.in_use(out)
            time.sleep(0.5)
            held = lease(out)
        self._out, self._renewed = out, 0.0
        self._renew()
        reader = segments.Reader(out)
        try:
            _require_conditional_writes(out)
            self.past = History(reader.read())
        except InputError, StorageError:
            out.remove(_LEASE)
            raise
        self.fault: str | None = None
        self._number, self._unpacked = reader.segment_count, list[bytes]()
        self._initial_segment_count, self._record_count = self._number, reader.record_count
        self._lines: deque[str] = deque()
        self._outdated: deque[str] = deque()
        self._cleaner = ThreadPoolExecutor(4)
        self._sending, self._closed = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._keep_writing, daemon=True)
        self._thread.start()

    def write(self, *records: Record) -> None:
        self._lines.extend(encode_record(record) + "\n" for record in records)

    def discard(self, name: str) -> None:
        """Remove a file once the records that outdate it are safe."""
        self._outdated.append(name)

    def flush(self) -> None:
        with self._sending:
            try:
                if not self.fault:
                    self._send()
            except FileExistsError:
                self.fault = f"{self._out} has been taken over by another driver."
            except StorageError as error:
                self.fault = str(error)

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self._cleaner.shutdown(cancel_futures=bool(self.fault))
        if not self.fault:
            with suppress(StorageError):
                if self._number > self._initial_segment_count:
                    segments.write_manifest(self._out, self._number, self._record_count)
                self._out.remove(_LEASE)

    def _keep_writing(self) -> None:
        while not self._closed.wait(_WRITE_SECONDS):
            self.flush()
        self.flush()

    def _send(self) -> None:
        outdated, lines = _take(self._outdated), _take(self._lines)
        if lines:
            header = segments.format_header(self._record_count)
            self._unpacked.append("".join([header, *lines]).encode())
            self._out.create(segments.name(self._number), self._unpacked[-1])
            self._number += 1
            self._record_count += len(lines)
        if len(self._unpacked) == _SEGMENTS_PER_PACK:
            pack = segments.name(self._number - len(self._unpacked), self._number - 1)
            self._out.write(pack, b"".join(self._unpacked))
            self._unpacked.clear()
        for name in outdated:
            self._cleaner.submit(self._out.remove, name)
        self._renew()

    def _renew(self) -> None:
        if time.monotonic() > self._renewed + _RENEW_SECONDS:
            self._out.write(_LEASE, uuid.uuid4().bytes)
            self._renewed = time.monotonic()


def _require_conditional_writes(out: Bucket) -> None:
    """Create the existing lease again, which a server that enforces If-None-Match rejects."""
    try:
        out.create(_LEASE, uuid.uuid4().bytes)
    except FileExistsError:
        return
    except StorageError as error:
        if "NotImplemented" not in str(error):
            raise
    raise InputError(
        f"The S3 server of {out} does not enforce If-None-Match on writes, so two drivers could "
        "overwrite each other's journal. Upgrade the server, or pass a different --out."
    )


def _take(queue: deque[str]) -> list[str]:
    return [queue.popleft() for _ in range(len(queue))]
