import math
from contextlib import closing

import pytest

import parfocal
from parfocal import journal
from parfocal.records import Drawn, Opened, Started, Stepped
from parfocal.storage import Disk
from tests.simulation import space

RECORDS = [
    Opened("id", space(), "# é\n"),
    Drawn(0, {"x": 0.1}),
    Started(0, 3),
    Stepped(0, 1, {"loss": 2.0, "other": math.inf}),
]


def write(out, *records):
    with closing(journal.open_writer(Disk(out))) as writer:
        writer.write(*records)
    return max((out / "journal").glob("*.jsonl"))


def test_a_reader_follows_the_journal_across_runs(tmp_path):
    reader = journal.Reader(Disk(tmp_path))
    write(tmp_path, *RECORDS[:2])
    assert list(reader.read()) == RECORDS[:2]
    write(tmp_path, *RECORDS[2:])
    assert list(reader.read()) == RECORDS[2:]
    assert list(reader.read()) == []


def test_a_write_torn_at_any_byte_loses_only_its_own_record(tmp_path):
    whole = write(tmp_path / "whole", *RECORDS).read_bytes()
    for size in range(len(whole)):
        (out := tmp_path / str(size) / "journal").mkdir(parents=True)
        (out / "00000000.jsonl").write_bytes(whole[:size])
        write(out.parent, RECORDS[0])
        kept = RECORDS[: max(whole[:size].count(b"\n") - 1, 0)]
        assert list(journal.Reader(Disk(out.parent)).read()) == [*kept, RECORDS[0]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"journal": 2', '"journal": 3', "Upgrade Parfocal"),
        ('"journal": 2', '"journal": 0', "reads 1 to 2. No release has written that format.$"),
        ('"drawn"', "drawn", "is damaged"),
        ('"until"', '"priority": 1, "until"', r"field 'priority' at byte \d+\. Open it with"),
        ('"started"', '"forked"', "unknown record type 'forked'"),
    ],
)
def test_a_journal_that_cannot_be_read_says_why(tmp_path, old, new, message):
    segment = write(tmp_path, *RECORDS)
    segment.write_text(segment.read_text().replace(old, new))
    with pytest.raises(parfocal.InputError, match=message):
        parfocal.load(tmp_path)


@pytest.mark.parametrize("index", [0, 1, 2])
@pytest.mark.parametrize("damage", ["missing", "truncated"])
def test_lost_records_raise_error_that_names_segment(tmp_path, index, damage):
    segments = [write(tmp_path, *part) for part in (RECORDS[:2], RECORDS[2:], RECORDS[:1])]
    if damage == "missing":
        segments[index].unlink()
    else:
        segments[index].write_text("".join(segments[index].read_text().splitlines(True)[:-1]))
    files = sorted(tmp_path.rglob("*"))
    for open_journal in (parfocal.load, lambda out: journal.open_writer(Disk(out))):
        with pytest.raises(parfocal.InputError, match=f"0000000{index}.jsonl is {damage}"):
            open_journal(tmp_path)
    assert sorted(tmp_path.rglob("*")) == files


def test_a_search_is_running_only_while_its_driver_lives(tmp_path):
    write(tmp_path, *RECORDS)
    with closing(journal.open_writer(Disk(tmp_path))):
        live = parfocal.load(tmp_path)
        with pytest.raises(parfocal.InputError, match="in use"):
            journal.open_writer(Disk(tmp_path))
    dead = parfocal.load(tmp_path)
    assert (live.state, live.trials[0].state) == ("running", "running")
    assert (dead.state, dead.trials[0].state) == ("interrupted", "paused")


def test_the_first_record_of_a_step_stands(tmp_path):
    write(tmp_path, *RECORDS, Stepped(0, 1, {"loss": 5.0}))
    assert parfocal.load(tmp_path).table()["loss"].to_pylist() == [2.0]


def test_time_adds_up_over_runs_and_leaves_out_the_gaps(tmp_path):
    for began in (100, 1000):
        write(tmp_path, Opened("id", space(), "", time=began), Drawn(0, {}, time=began + 5))
    assert parfocal.load(tmp_path).seconds == 10
