"""Upgrades stored records to the current format as they are read. Files are never rewritten."""

from collections.abc import Callable
from typing import Any

StoredRecord = dict[str, Any]


def _upgrade_version_1(record: StoredRecord) -> StoredRecord:
    match record["record"]:
        case "opened":
            space = record["space"]
            values = space["fixed"] | {name: d["values"] for name, d in space["search"].items()}
            return {"redacted": [name for name in values if "***" in str(values[name])]} | record
        case "ended":
            return {"score": None} | record
        case "halted":
            return {"worker_error": ""} | record
        case "exported":
            return {"files": {}} | record
    return record


_MIGRATIONS: list[Callable[[StoredRecord], StoredRecord]] = [_upgrade_version_1]

FORMAT_VERSION = len(_MIGRATIONS) + 1


def migrate_record(record: StoredRecord, version: int) -> StoredRecord:
    """Return `record`, which is stored in format `version`, in the current format."""
    for upgrade in _MIGRATIONS[version - 1 :]:
        record = upgrade(record)
    return record
