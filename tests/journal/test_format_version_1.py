"""Searches that a released version stored load whole, and resume."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet
import pytest

import parfocal
from parfocal.worker import training

FIXTURES = Path(__file__).parents[1] / "fixtures/journal_v1"
NAMES = ["finished", "interrupted", "seeds_tradeoff", "s3_packs"]


@pytest.fixture(autouse=True)
def fixture_copy(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def assert_contains(actual, expected):
    """Later versions may add keys to a JSON object."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_contains(*pair)
    else:
        assert actual == expected


def assert_matches_stored_results(results, name):
    expected = json.loads(Path(f"outputs/{name}.json").read_text())
    assert_contains(results.to_dict() | {"out": name}, expected)
    assert results.table() == pyarrow.parquet.read_table(f"outputs/{name}/results.parquet")


@pytest.mark.parametrize("name", NAMES)
def test_load_gives_stored_results(name):
    assert_matches_stored_results(parfocal.load(f"outputs/{name}"), name)


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("name", NAMES)
def test_resume_keeps_steps_and_uses_checkpoints(name, monkeypatch, request):
    out = f"outputs/{name}"
    if name == "s3_packs":
        bucket = request.getfixturevalue("s3").folder
        for file in filter(Path.is_file, Path(out).rglob("*")):
            bucket.upload(file, file.relative_to(out).as_posix())
        assert_matches_stored_results(parfocal.load(out := str(bucket)), name)
    earlier_rows = parfocal.load(out).table().drop_columns("state").to_pylist()
    take_step, calls = training.take_step, []
    monkeypatch.setattr(training, "take_step", lambda t: calls.append(1) or take_step(t))

    results = parfocal.run(f"{name}.toml", out=out, trials=7)

    rows = results.table().to_pylist()
    assert results.state == "finished"
    assert len(results.trials) == (6 if name == "seeds_tradeoff" else 7)
    unsaved_step_count = 1 if name == "interrupted" else 0
    assert len(calls) == len(rows) - len(earlier_rows) + unsaved_step_count
    by_step = {(row["trial"], row["step"]): row for row in rows}
    for row in earlier_rows:
        assert by_step[row["trial"], row["step"]]["seconds"] == row["seconds"]
    for row in rows:
        expected = (row["config.x"] - 0.3) ** 2 + 1 / row["step"] + row.get("seed", 0) / 100
        assert row["loss"] == expected
    model = parfocal.storage.open_folder(out).read("best/model.txt").decode()
    assert model == f"{results.best.config['x']} 3"


@pytest.mark.usefixtures("in_process")
def test_resume_rejects_changed_code():
    Path("model.py").write_text(Path("model.py").read_text().replace("0.3", "0.4"))
    with pytest.raises(parfocal.InputError, match="the trainable's code changed"):
        parfocal.run("finished.toml", out="outputs/finished")


def test_truncated_segment_is_named():
    pack = Path("outputs/s3_packs/journal/00000000-00000003.jsonl")
    pack.write_bytes(pack.read_bytes()[:1800])
    with pytest.raises(parfocal.InputError, match=f"{pack.name} is truncated"):
        parfocal.load("outputs/s3_packs")
