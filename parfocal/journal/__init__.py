"""The one record of a search: lines of JSON in numbered segments, which are never rewritten."""

from parfocal.journal import bucket, disk
from parfocal.journal.segments import Reader
from parfocal.storage import Bucket, Folder

Writer = disk.Writer | bucket.Writer

__all__ = ["Reader", "Writer", "is_driven", "open_writer"]


def open_writer(out: Folder) -> Writer:
    """Become the only driver of `out`, or raise InputError. `past` is what was there."""
    return bucket.Writer(out) if isinstance(out, Bucket) else disk.Writer(out)


def is_driven(out: Folder) -> bool:
    """Whether a live driver has the journal open."""
    return bucket.lease(out) is not None if isinstance(out, Bucket) else disk.is_locked(out)
