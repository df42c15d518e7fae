"""One ranking never mixes data."""

import sys
from pathlib import Path

import pytest

import parfocal

pytestmark = pytest.mark.usefixtures("in_process")

SOURCE = """
    import dataclasses, pathlib
    HERE = pathlib.Path(__file__).parent
    class Model:
        @dataclasses.dataclass
        class Config:
            x: int = 0
            default: pathlib.Path = HERE / "default.txt"
            shards: dict[str, list[pathlib.Path]] = dataclasses.field(default_factory=dict)
            text: str = ""
            log_dir: pathlib.Path = HERE / "logs"
            edited: str = ""
        def __init__(self, config, **_): self.config = config
        def step(self):
            config = self.config
            (config.log_dir / "last.txt").write_text(str(config.x))
            if config.x == 1 and config.edited and not (HERE / "done").exists():
                (HERE / "done").touch()
                (HERE / f"{config.edited}.txt").write_text("0")
            files = config.default, *config.shards["train"], pathlib.Path(config.text)
            return {"loss": config.x + sum(int(file.read_text()) for file in files)}
        def state_dict(self): return {}
        def load_state_dict(self, state): pass
"""
NAMES = ["default", "shard", "text"]


@pytest.fixture
def path(write_search):
    Path("logs").mkdir()
    for name in NAMES:
        Path(f"{name}.txt").write_text("10")
    fixed = "[fixed]\nshards = { train = ['shard.txt'] }\ntext = 'text.txt'"
    return write_search(SOURCE, fixed, x=range(3), name="Model")


@pytest.mark.parametrize("name", NAMES)
def test_resume_rejects_changed_data(path, name):
    parfocal.run(path, trials=1)
    assert len(parfocal.run(path, trials=2).trials) == 2
    Path(f"{name}.txt").write_text("11")
    with pytest.raises(parfocal.InputError, match=f"{name}.* changed"):
        parfocal.run(path)


@pytest.mark.parametrize("name", NAMES)
def test_edit_during_search_stops_it_before_score_is_recorded(path, name, monkeypatch):
    monkeypatch.setattr("parfocal.input_monitor._MAX_TIME_SHARE", float("inf"))
    with pytest.raises(parfocal.Failure, match=f"{name}.* changed while it ran"):
        parfocal.run(path, out="out", set={"edited": name})
    assert [trial.value for trial in parfocal.load("out").trials] == [30, None]
    Path(f"{name}.txt").write_text("10")
    results = parfocal.run(path, out="out", set={"edited": name})
    assert [trial.value for trial in results.trials] == [30, 31, 32]


def test_paths_in_containers_start_from_space_file(path, monkeypatch, tmp_path):
    path = path.resolve()
    monkeypatch.chdir("logs")
    results = parfocal.run(path, out=tmp_path / "out", set={"text": str(tmp_path / "text.txt")})
    assert results.best.config["shards"] == {"train": [str(tmp_path / "shard.txt")]}


def test_resume_rejects_change_in_module_imported_by_computed_name(write_search):
    source = """
        import importlib
        def train(config):
            yield {"loss": importlib.import_module(f"network_{config['x']}").LOSS}
    """
    for x in (0, 1):
        Path(f"network_{x}.py").write_text(f"LOSS = {x}")
    parfocal.run(path := write_search(source), trials=1)
    Path("network_0.py").write_text("LOSS = 5")
    with pytest.raises(parfocal.InputError, match="the code beside the trainable changed"):
        parfocal.run(path)


def test_resume_rejects_change_in_module_from_added_path_entry(write_search, monkeypatch):
    source = """
        import pathlib, sys
        sys.path.insert(0, str(pathlib.Path(__file__).parent / "src"))
        import library_in_src
        def train(config):
            yield {"loss": library_in_src.LOSS}
    """
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("src").mkdir()
    Path("src/library_in_src.py").write_text("LOSS = 1")
    parfocal.run(path := write_search(source), trials=1)
    del sys.modules["library_in_src"]
    Path("src/library_in_src.py").write_text("LOSS = 20")
    with pytest.raises(parfocal.InputError, match="the module library_in_src changed"):
        parfocal.run(path)


def test_new_file_stops_search_unless_trial_created_it(write_search, monkeypatch):
    source = """
        import os, pathlib
        def train(config):
            data = pathlib.Path(__file__).with_name("data")
            (data / "cache.csv").write_text("1")
            if config["x"] == 2:
                os.system(f"echo 1 > {data}/new.csv")
            yield {"loss": 1}
    """
    monkeypatch.setattr("parfocal.input_monitor._MAX_TIME_SHARE", float("inf"))
    Path("data").mkdir()
    Path("data/train.csv").write_text("1")
    with pytest.raises(parfocal.Failure, match="data changed while it ran"):
        parfocal.run(write_search(source, "[fixed]\ndata = 'data'", x=range(3)))
    assert [trial.value for trial in parfocal.load("runs/toy").trials] == [1, 1, None]
