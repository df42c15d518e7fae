"""The reported score is that of the model in best/, and users' files there stay."""

import shutil
from pathlib import Path

import pytest

import parfocal
from parfocal.report.outcome import findings
from parfocal.storage import open_folder

pytestmark = pytest.mark.usefixtures("in_process")

NONDETERMINISTIC = """
    import collections, dataclasses, pathlib, random
    class Opaque: ...
    class Model:
        @dataclasses.dataclass
        class Config:
            x: float = 0
            state: str = "plain"
            scored_steps: tuple[int, ...] = ()
        def __init__(self, config, **_):
            self.config, self.step_count, self.loss = config, 0, None
        def step(self):
            self.step_count += 1
            self.loss = random.SystemRandom().random()
            is_scored = self.step_count in (self.config.scored_steps or [self.step_count])
            return {"loss": self.loss} if is_scored else {"other": 0}
        def state_dict(self):
            extra = {
                "plain": None,
                "containers": [
                    collections.deque([1.0, 2.0], 5),
                    collections.defaultdict(list, a=[1]),
                    pathlib.Path("a"),
                    frozenset([1]),
                    range(3),
                ],
                "opaque": Opaque(),
            }[self.config.state]
            return {"values": (self.step_count, self.loss), "extra": extra}
        def load_state_dict(self, state):
            self.step_count, self.loss = state["values"]
            assert repr(state["extra"]) == repr(self.state_dict()["extra"])
        def export(self, directory):
            (directory / "loss.txt").write_text(repr(self.loss))
"""


def run_search(write_search, fixed=""):
    path = write_search(NONDETERMINISTIC, f"[fixed]\n{fixed}", x=range(6), name="Model", steps=9)
    results = parfocal.run(path)
    assert results.exported
    assert float(Path("runs/toy/best/loss.txt").read_text()) == results.best.value
    assert results.best.value == min(t.value for t in results.trials if t.state == "finished")
    assert parfocal.load("runs/toy").to_dict() == results.to_dict()
    return " ".join(findings(results))


def test_standard_containers_are_restored_without_retraining(write_search):
    assert "trained again" not in run_search(write_search, "state = 'containers'")


def test_unloadable_state_reports_score_of_retrained_model(write_search):
    assert "state_dict holds train.Opaque" in run_search(write_search, "state = 'opaque'")


def test_deleted_checkpoint_reports_score_of_retrained_model(write_search):
    run_search(write_search)
    shutil.rmtree("runs/toy/checkpoints")
    Path("runs/toy/best/loss.txt").unlink()
    assert "trained again because its checkpoint was missing" in run_search(write_search)


def test_export_uses_checkpoint_of_last_scored_step(write_search):
    text = run_search(write_search, "scored_steps = [2, 4, 7]")
    assert "best/ holds the model of step 7" in text
    assert "trained again" not in text


def test_scores_that_stop_without_notice_report_retrained_model(write_search):
    assert "trained again" in run_search(write_search, "scored_steps = [1, 2, 3, 4, 5]")


EXPORTER = """
    import dataclasses, pathlib
    class Model:
        @dataclasses.dataclass
        class Config:
            x: int = 0
        def __init__(self, config, **_): self.x = config.x
        def step(self): return {"loss": -self.x}
        def state_dict(self): return {}
        def load_state_dict(self, state): pass
        def export(self, directory):
            (directory / f"only-{self.x}").mkdir()
            for name in ("model", "card", f"only-{self.x}/weights"):
                (directory / name).write_text(str(self.x))
            if pathlib.Path(__file__).with_name("broken").exists():
                raise ValueError("the export is broken")
"""


@pytest.mark.parametrize("storage", ["disk", "s3"])
def test_export_replaces_only_its_own_files(write_search, storage, request):
    out = request.getfixturevalue("s3").folder if storage == "s3" else open_folder("out")
    path = write_search(EXPORTER, name="Model")

    def read_files(directory):
        return {name.split("/", 1)[1]: out.read(name) for name in out.sizes(directory)}

    out.write("downloads/.video.mp4.partial", b"mine")
    parfocal.run(path, out=str(out), trials=1)
    out.write("best/notes/a.md", b"mine")
    out.write("best/card", b"edited")
    earlier = read_files("best")
    Path("broken").touch()
    with pytest.raises(parfocal.Failure, match="best/ still holds trial 0"):
        parfocal.run(path, out=str(out))
    assert read_files("best") == earlier
    assert not parfocal.load(str(out)).exported

    Path("broken").unlink()
    parfocal.run(path, out=str(out))
    expected = {"model": b"1", "card": b"1", "only-1/weights": b"1", "notes/a.md": b"mine"}
    assert read_files("best") == expected
    assert not out.exists("best/only-0")
    assert list(read_files("replaced").values()) == [b"edited"]
    assert [name for name in out.sizes("") if "partial" in name] == ["downloads/.video.mp4.partial"]


def test_rejected_command_leaves_no_file(write_space):
    Path("out/logs").mkdir(parents=True)
    with pytest.raises(parfocal.InputError, match="has its own logs"):
        parfocal.run(write_space(), out="out")
    assert list(Path("out").iterdir()) == [Path("out/logs")]
