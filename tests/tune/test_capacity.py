"""What a search asks of the autoscaler. `test_cluster.py` has a real one."""

from collections import Counter
from pathlib import Path
from unittest import mock

from parfocal.driver import Driver
from parfocal.history import History
from parfocal.records import Opened
from parfocal.stint import Site
from parfocal.storage import Disk
from parfocal.tune import capacity
from tests.simulation import space


def test_more_workers_are_asked_for_only_when_all_there_are_have_work(monkeypatch):
    autoscaler = mock.Mock(present=True)
    monkeypatch.setattr(capacity, "Autoscaler", lambda: autoscaler)
    monkeypatch.setattr(capacity, "_FRESH_SECONDS", -1)
    monkeypatch.setattr("ray.nodes", lambda: [{"Alive": True, "Resources": {"CPU": 2}}])
    history = History([Opened("id", space(gpus=0), "")])
    driver = Driver(history, mock.Mock(fault=None), Site(out=Disk(Path("absent"))))
    cluster = capacity.Capacity(driver)

    def room_and_requests(workers, working):
        room = cluster.has_room(Counter({0: workers}), working)
        return room, autoscaler.ask_for.call_args.args[1]

    assert room_and_requests(workers=1, working=1) == (True, 0)
    assert room_and_requests(workers=2, working=1) == (False, 0)
    assert room_and_requests(workers=2, working=2) == (False, 3)
