"""Converts records to and from the JSON lines of a journal.

The tables below define the stored format. After renaming a Python field, keep its stored name as
`stored_name="python_name"`. To add or change a stored name, add a migration, which
increments the format version.
"""

import json
from typing import Any

from parfocal import records
from parfocal.dimensions import Dimension
from parfocal.space import Space


class UnknownNameError(ValueError):
    """A well-formed line has a record type or a field that its format version does not define."""


def _map_fields(*unchanged: str, **renamed: str) -> dict[str, str]:
    """Return the Python field names by stored name."""
    return {name: name for name in unchanged} | renamed


_RECORD_TYPES: dict[str, type[records.Record]] = {
    "opened": records.Opened,
    "drawn": records.Drawn,
    "started": records.Started,
    "device": records.DeviceAssigned,
    "stepped": records.Stepped,
    "retrained": records.Retrained,
    "ended": records.Ended,
    "saved": records.Saved,
    "sized": records.Sized,
    "halted": records.Halted,
    "failed": records.Failed,
    "exported": records.Exported,
    "closed": records.Closed,
}
_STORED_TYPE_NAMES = {record_type: name for name, record_type in _RECORD_TYPES.items()}

_FIELDS: dict[type, dict[str, str]] = {
    records.Opened: _map_fields(
        "time", "search", "space", "text", "budget", "digests", "versions", "redacted"
    ),
    records.Drawn: _map_fields("time", "trial", "settings", "bracket", "repeat_of"),
    records.Started: _map_fields("time", "trial", "until"),
    records.DeviceAssigned: _map_fields("time", "trial", "device"),
    records.Stepped: _map_fields("time", "trial", "step", "metrics", "seconds", "setup"),
    records.Retrained: _map_fields("time", "trial", "step", "score", "cause"),
    records.Ended: _map_fields("time", "trial", "score"),
    records.Saved: _map_fields("time", "trial", "step"),
    records.Sized: _map_fields("time", "trial", "share"),
    records.Halted: _map_fields("time", "trial", "crashed", "fault", "worker_error"),
    records.Failed: _map_fields("time", "trial", "error", "traceback"),
    records.Exported: _map_fields(
        "time", "trial", "step", "seconds", "rehearsal", "error", "files"
    ),
    records.Closed: _map_fields("time", "state", "reason"),
    Space: _map_fields(
        *("name", "trainable", "folder", "metric", "mode", "steps", "trials", "seed", "seeds"),
        *("tolerance", "pauses", "defaults", "fixed", "search", "hints"),
        *("tradeoff", "tradeoff_mode", "target", "plateau"),
        *("grace", "reduction_factor", "brackets", "cpus", "gpus", "step_timeout"),
    ),
    Dimension: _map_fields("kind", "values", "prior", "step", "when"),
}


def encode_record(record: records.Record) -> str:
    stored = {"record": _STORED_TYPE_NAMES[type(record)], **_encode_fields(record)}
    return json.dumps(stored, default=_encode_fields)


def decode_record(stored: dict[str, Any]) -> records.Record:
    """Build a record from a line in the current format. Raises KeyError for a missing field."""
    type_name = stored.pop("record")
    if type_name not in _RECORD_TYPES:
        raise UnknownNameError(f"the unknown record type {type_name!r}")
    if type_name == "opened":
        space = stored["space"]
        space["search"] = {k: _decode_fields(Dimension, v) for k, v in space["search"].items()}
        stored["space"] = _decode_fields(Space, space)
    return _decode_fields(_RECORD_TYPES[type_name], stored)


def _encode_fields(value: object) -> dict[str, Any]:
    return {stored: getattr(value, name) for stored, name in _FIELDS[type(value)].items()}


def _decode_fields(value_type: type, stored: dict[str, Any]) -> Any:
    fields = _FIELDS[value_type]
    if unknown := stored.keys() - fields.keys():
        raise UnknownNameError(f"the unknown field {min(unknown)!r}")
    return value_type(**{name: stored[stored_name] for stored_name, name in fields.items()})
