from contextlib import closing

import pytest

import parfocal
from parfocal import journal
from parfocal.journal import bucket
from parfocal.records import Drawn, Opened
from parfocal.storage import bucket as storage_bucket
from tests.simulation import space

OPENED = Opened("id", space(), "")


def write(writer, *records):
    writer.write(*records)
    writer.flush()


def test_a_second_driver_is_refused_until_the_first_has_closed(s3):
    with closing(journal.open_writer(s3.folder)) as first:
        write(first, OPENED)
        assert parfocal.load(str(s3.folder)).state == "running"
        with pytest.raises(parfocal.InputError, match="in use"):
            journal.open_writer(s3.folder)
    assert parfocal.load(str(s3.folder)).state == "interrupted"
    with closing(journal.open_writer(s3.folder)) as second:
        assert second.past.runs == [OPENED]


def test_a_driver_whose_lease_has_lapsed_is_fenced_off(s3, monkeypatch):
    monkeypatch.setattr(bucket, "LEASE_SECONDS", 2)
    with closing(journal.open_writer(s3.folder)) as stale:
        monkeypatch.setattr(stale, "_renew", lambda: None)
        write(stale, OPENED)
        with closing(journal.open_writer(s3.folder)) as new:
            write(new, Drawn(0, {"x": "new"}))
            write(stale, Drawn(0, {"x": "stale"}))
            assert (new.fault, "taken over" in stale.fault) == (None, True)
    assert [trial.config for trial in parfocal.load(str(s3.folder)).trials] == [{"x": "new"}]


def test_packs_give_every_reader_each_record_once_in_fewer_requests(s3, monkeypatch):
    monkeypatch.setattr(bucket, "_SEGMENTS_PER_PACK", 4)
    records = [OPENED, *(Drawn(number, {}) for number in range(9))]
    follower, followed = journal.Reader(s3.folder), []
    with closing(journal.open_writer(s3.folder)) as writer:
        for number, record in enumerate(records):
            write(writer, record)
            followed += follower.read() if number % 3 == 0 else []
    assert followed == records
    for number in range(8):
        s3.folder.remove(f"journal/{number:08}.jsonl")
    assert list(journal.Reader(s3.folder).read()) == records


def test_a_checkpoint_outlives_the_outage_that_holds_back_its_successors_record(s3):
    s3.folder.write("checkpoints/old.pt", b"")
    with closing(journal.open_writer(s3.folder)) as writer:
        s3.proxy.fail_for(1000)
        writer.write(OPENED)
        writer.discard("checkpoints/old.pt")
        writer.flush()
        s3.proxy.fail_for(0)
    assert "cannot be used" in writer.fault
    assert s3.folder.exists("checkpoints/old.pt")


def test_server_that_ignores_if_none_match_is_rejected(s3, monkeypatch):
    client = storage_bucket._client()
    put_object = client.put_object
    monkeypatch.setattr(
        client, "put_object", lambda IfNoneMatch=None, **arguments: put_object(**arguments)
    )
    with pytest.raises(parfocal.InputError, match="does not enforce If-None-Match"):
        journal.open_writer(s3.folder)
    assert s3.folder.sizes("") == {}


def test_writer_leaves_user_objects_named_like_lease(s3):
    names = {"lease/2025.csv": 4, "journal/driver.lease.txt": 4}
    for name in names:
        s3.folder.write(name, b"mine")
    journal.open_writer(s3.folder).close()
    assert s3.folder.sizes("") == names
