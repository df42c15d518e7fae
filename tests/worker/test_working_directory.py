from pathlib import Path

import pytest
import torch

import parfocal
from parfocal.storage import open_folder

pytestmark = pytest.mark.usefixtures("in_process")


def read_tree(directory):
    paths = (p for p in Path(directory).rglob("*") if not p.is_relative_to(f"{directory}/runs"))
    files = (p for p in paths if p.is_file() and p.suffix != ".pyc")
    return {p.relative_to(directory).as_posix(): p.read_bytes() for p in files}


def test_writes_never_reach_files_beside_command(write_search):
    source = """
        import os, pathlib, shutil, subprocess, torch
        from safetensors.torch import save_file
        def train(config):
            x = str(config["x"])
            assert open("best.ckpt").read() == open("large/7").read() == "user"
            pathlib.Path("best.ckpt").resolve().write_text(x)
            torch.save(torch.tensor(config["x"]), "checkpoints/model.pt")
            subprocess.run(f"echo {x} > checkpoints/native", shell=True, check=True)
            with open("history.csv", "a") as file:
                file.write(x)
            pathlib.Path("large/new").write_text(x)
            os.remove("large/1")
            save_file({"x": torch.zeros(1)}, ".models/model.safetensors")
            shutil.rmtree(".cache")
            yield {"loss": float(open("best.ckpt").read())}
    """
    path = write_search(source)
    names = "best.ckpt", "history.csv", "checkpoints/model.pt", ".cache/a", ".models/a"
    for name in (*names, *(f"large/{index}" for index in range(600))):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("user")
    before = read_tree(".")

    results = parfocal.run(path)

    assert [trial.value for trial in results.trials] == [0, 1]
    assert read_tree(".") == before
    assert not any(map(Path.is_symlink, Path("runs").rglob("*")))
    files = read_tree("runs/toy/trials/trial-1")
    assert torch.load("runs/toy/trials/trial-1/checkpoints/model.pt") == 1
    del files["checkpoints/model.pt"], files[".models/model.safetensors"]
    assert files == {
        "best.ckpt": b"1",
        "checkpoints/native": b"1\n",
        "history.csv": b"user1",
        "large/new": b"1",
    }


@pytest.mark.parametrize("file_count", [10, 300])
@pytest.mark.parametrize("statement", ["pass", "os.makedirs('data', exist_ok=True)"])
def test_recursive_listing_finds_every_file(write_search, file_count, statement):
    source = f"""
        import os, pathlib
        def train(config):
            {statement}
            walked = sum(len(names) for _, _, names in os.walk("data"))
            yield {{"loss": walked, "globbed": len(list(pathlib.Path().rglob("*.jpg")))}}
    """
    for label in ("cat", "dog"):
        Path("data", label).mkdir(parents=True)
        for index in range(file_count):
            Path("data", label, f"{index}.jpg").touch()
    table = parfocal.run(write_search(source)).table()
    assert table["loss"].to_pylist() == table["globbed"].to_pylist() == [2 * file_count] * 2


def test_output_directory_may_be_command_directory(write_search):
    source = """
        def train(config):
            open("copy.toml", "x").write(open("toy.toml").read())
            yield {"loss": config["x"]}
    """
    assert [trial.value for trial in parfocal.run(write_search(source), out=".").trials] == [0, 1]
    assert sorted(map(str, Path("trials").rglob("*.*"))) == [
        "trials/trial-0/copy.toml",
        "trials/trial-1/copy.toml",
    ]


def test_directory_created_at_import_exists_in_every_trial(write_search):
    source = """
        import os, uuid
        os.makedirs(OUTPUT := f"outputs/{uuid.uuid4()}")
        def train(config):
            with open(f"{OUTPUT}/model", "x"):
                yield {"loss": config["x"]}
    """
    assert [trial.value for trial in parfocal.run(write_search(source)).trials] == [0, 1]


def test_parent_directory_is_readable_by_relative_path(write_search, monkeypatch):
    source = """
        import os
        def train(config):
            yield {"loss": float(open(os.path.join("..", "data.txt")).read())}
    """
    path = write_search(source).resolve()
    Path("data.txt").write_text("7")
    Path("project").mkdir()
    monkeypatch.chdir("project")
    assert parfocal.run(path).best.value == 7
    assert not Path("runs/toy/trials").exists()


@pytest.mark.parametrize("storage", ["disk", "s3"])
def test_promoted_trial_and_export_find_own_files(write_search, storage, request):
    source = """
        import dataclasses, shutil
        class Model:
            @dataclasses.dataclass
            class Config:
                x: int = 0
            def __init__(self, config, **_): self.x = config.x
            def step(self):
                with open("steps.txt", "a") as file:
                    file.write(str(self.x))
                return {"loss": self.x}
            def state_dict(self): return {}
            def load_state_dict(self, state): pass
            def export(self, directory): shutil.copy("steps.txt", directory)
    """
    out = request.getfixturevalue("s3").folder if storage == "s3" else open_folder("out")
    parfocal.run(write_search(source, x=[1, 2, 3], name="Model", steps=3), out=str(out))
    assert out.read("best/steps.txt") == out.read("trials/trial-0/steps.txt") == b"111"
    assert out.read("trials/trial-2/steps.txt") == b"3"


def test_restart_from_seed_sets_earlier_files_aside(write_search):
    source = """
        import errno, os, pathlib
        def train(config):
            assert not os.path.exists("partial.ckpt")
            open("partial.ckpt", "w").close()
            if not pathlib.Path(__file__).with_name("writable").exists():
                raise OSError(errno.EROFS, os.strerror(errno.EROFS))
            yield {"loss": 1}
    """
    path = write_search(source, x=[0])
    with pytest.raises(parfocal.Failure, match="Read-only file system"):
        parfocal.run(path)
    assert parfocal.load("runs/toy").trials[0].error is None
    Path("writable").touch()
    assert parfocal.run(path).best.value == 1
    assert Path("runs/toy/trials/trial-0.attempt-1/partial.ckpt").exists()
