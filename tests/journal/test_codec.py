import dataclasses
import json
import typing

import pytest

from parfocal import records
from parfocal.journal import codec

STORED_LINES = [
    '{"record": "device", "time": 1, "trial": 2, "device": "cpu"}',
    '{"record": "retrained", "time": 1, "trial": 2, "step": 3, "score": 0.5, "cause": "c"}',
    '{"record": "ended", "time": 1, "trial": 2, "score": 0.5}',
    '{"record": "sized", "time": 1, "trial": 2, "share": 0.25}',
    '{"record": "halted", "time": 1, "trial": 2, "crashed": true, "fault": "f", '
    '"worker_error": "e"}',
    '{"record": "failed", "time": 1, "trial": 2, "error": "e", "traceback": "t"}',
    '{"record": "exported", "time": 1, "trial": 2, "step": 3, "seconds": 4, "rehearsal": false, '
    '"error": "", "files": {"model.txt": "ab"}}',
]


@pytest.mark.parametrize("line", STORED_LINES)
def test_stored_line_round_trips(line):
    assert codec.encode_record(codec.decode_record(json.loads(line))) == line


def test_table_covers_every_field_of_every_record():
    assert set(typing.get_args(records.Record)) == set(codec._RECORD_TYPES.values())
    for value_type, names in codec._FIELDS.items():
        assert set(names.values()) == {field.name for field in dataclasses.fields(value_type)}
