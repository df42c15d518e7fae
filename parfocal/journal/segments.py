"""The files of a journal, and how they are read.

A segment starts with a header that has the format version and the number of earlier records. In
S3, a pack repeats a run of segments in one file, so that a long search is read in few requests. The
manifest has the journal's length when it was last closed, which reveals a truncated last segment.
"""

import json
import re
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from parfocal.errors import InputError
from parfocal.journal.codec import UnknownNameError, decode_record
from parfocal.journal.migrations import FORMAT_VERSION, migrate_record
from parfocal.records import Drawn, Opened, Record, Stepped
from parfocal.storage import Folder
from parfocal.storage.bucket import THREADS

MANIFEST = "journal/manifest.json"

_NAME = re.compile(r"journal/(\d+)(?:-(\d+))?\.jsonl")


def name(first: int, last: int | None = None) -> str:
    return f"journal/{first:08}{'' if last is None else f'-{last:08}'}.jsonl"


def format_header(earlier_record_count: int) -> str:
    """The random id makes each segment differ from any that another driver might write."""
    header = {"journal": FORMAT_VERSION, "id": uuid.uuid4().hex, "records": earlier_record_count}
    return json.dumps(header) + "\n"


def write_manifest(out: Folder, segment_count: int, record_count: int) -> None:
    out.write(MANIFEST, json.dumps({"segments": segment_count, "records": record_count}).encode())


def in_use(out: Folder) -> InputError:
    return InputError(f"{out} is in use by a running search. Wait for it, or change --out.")


class Reader:
    """Reads a journal, also while it grows. Raises InputError if part of it is missing."""

    def __init__(self, out: Folder) -> None:
        self._out = out
        self.segment_count = 0
        self.record_count = 0
        self._offset = 0
        """The bytes read of the last segment."""
        self._version = FORMAT_VERSION
        self._last_file = ""
        self._file_before_header = ""
        self._continuity = _ContinuityCheck()

    def read(self) -> Iterator[Record]:
        """The records that have come since the last call."""
        # Before the listing, which then cannot be older than the manifest.
        min_segment_count, min_record_count = (0, 0) if self._last_file else self._read_manifest()
        unread = self._list_unread_files(min_segment_count)
        with ThreadPoolExecutor(THREADS) as pool:
            contents = pool.map(lambda part: self._out.read(*part[:2]), unread)
            for (file, offset, first, last), data in zip(unread, contents, strict=True):
                # A line with no end is being written, or its driver died.
                for line in data[: data.rfind(b"\n") + 1].splitlines(keepends=True):
                    if record := self._decode_line(line, file, offset):
                        self.record_count += 1
                        yield record
                    offset += len(line)
                    self._last_file = file
                self.segment_count, self._offset = last + 1, offset if first == last else 2**62
                self._last_file = file
        if self.record_count < min_record_count:
            raise self._build_loss_error(self._last_file, "is truncated")

    def _read_manifest(self) -> tuple[int, int]:
        try:
            manifest = json.loads(self._out.read(MANIFEST))
            return int(manifest["segments"]), int(manifest["records"])
        except FileNotFoundError, NotADirectoryError:
            return 0, 0
        except ValueError, LookupError, TypeError:
            raise InputError(f"{self._out}/{MANIFEST} is damaged. Remove it.") from None

    def _list_unread_files(self, min_segment_count: int) -> list[tuple[str, int, int, int]]:
        """Each file to read, the offset to read from, and its first and last segment."""
        current = max(self.segment_count - 1, 0)
        sizes = self._out.sizes("journal", after=name(current).removesuffix(".jsonl"))
        matches = filter(None, map(_NAME.fullmatch, sizes))
        spans = sorted((int(match[1]), int(match[2] or match[1]), match[0]) for match in matches)
        longest = {first: (last, file) for first, last, file in spans}
        unread, number = [], self.segment_count
        if number and sizes.get(name(current), 0) > self._offset:
            unread.append((name(current), self._offset, current, current))
        while number in longest:
            last, file = longest[number]
            unread.append((file, 0, number, last))
            number = last + 1
        if number < min_segment_count or any(last >= number for _, last, _ in spans):
            raise self._build_loss_error(name(number), "is missing")
        return unread

    def _decode_line(self, line: bytes, file: str, offset: int) -> Record | None:
        try:
            stored = json.loads(line)
            if "record" not in stored:
                self._check_header(stored, file)
                return None
            record = decode_record(migrate_record(stored, self._version))
        except InputError:
            raise
        except UnknownNameError as error:
            raise InputError(
                f"{self._out}/{file} has {error} at byte {offset}. Open it with the version of "
                "Parfocal that wrote it."
            ) from None
        except ValueError, LookupError, TypeError, AttributeError:
            raise self._build_loss_error(file, f"is damaged at byte {offset}") from None
        if self._version == 1 and not self._continuity.accept_record(record):
            raise self._build_loss_error(self._file_before_header or file, "is truncated")
        return record

    def _check_header(self, header: dict[str, Any], file: str) -> None:
        self._version = header["journal"]
        if self._version not in range(1, FORMAT_VERSION + 1):
            is_newer = isinstance(self._version, int) and self._version > FORMAT_VERSION
            advice = "Upgrade Parfocal." if is_newer else "No release has written that format."
            raise InputError(
                f"{self._out}/{file} has journal format {self._version!r}, and this Parfocal "
                f"reads 1 to {FORMAT_VERSION}. {advice}"
            )
        self._file_before_header = self._last_file
        if header.get("records", 0) > self.record_count:
            raise self._build_loss_error(self._last_file or file, "is truncated")

    def _build_loss_error(self, file: str, problem: str) -> InputError:
        return InputError(
            f"{self._out}/{file} {problem}. Restore it from a copy. To resume from the records "
            f"before that point instead, remove all that follows it, and {MANIFEST}."
        )


class _ContinuityCheck:
    """Detects lost records in format 1, whose headers have no record count."""

    def __init__(self) -> None:
        self._search_id = ""
        self._step_counts: list[int] = []

    def accept_record(self, record: Record) -> bool:
        """Return False if `record` refers to a trial or follows a step that was never recorded."""
        match record:
            case Opened(search_id) if search_id != self._search_id:
                self._search_id, self._step_counts = search_id, []
            case Drawn(trial):
                self._step_counts.append(0)
                return trial == len(self._step_counts) - 1
            case Stepped(trial, step) if trial < len(self._step_counts):
                previous = self._step_counts[trial]
                self._step_counts[trial] = max(step, previous)
                return step <= previous + 1
        return getattr(record, "trial", -1) < len(self._step_counts)
