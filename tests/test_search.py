"""Whole searches with real trials and files. One worker in this process stands in for Ray."""

import gc
import itertools
import math
import shutil
from pathlib import Path

import pyarrow.parquet
import pytest

import parfocal
from parfocal.policy.halving import CONTENDERS
from parfocal.worker import training
from tests.toy import loss

pytestmark = pytest.mark.usefixtures("in_process")

DRAWN = "[search]\nx = { uniform = [0, 1] }\n"


def faults(*names):
    return f"[search]\nfault = {{ grid = {list(names)} }}\n[scheduler]\ngrace = 3"


def curve(results, trial, metric):
    return [row[metric] for row in results.table().to_pylist() if row["trial"] == trial]


def test_the_table_has_every_step_and_the_winner_is_exported(write_space):
    results = parfocal.run(write_space(DRAWN, trials=9))
    rows = pyarrow.parquet.read_table("runs/toy/results.parquet").to_pylist()
    assert [(row["trial"], row["step"]) for row in rows] == [
        (trial.trial, step + 1) for trial in results.trials for step in range(trial.steps)
    ]
    assert all(row["loss"] == loss(row["config.x"], row["step"]) for row in rows)
    assert {row["state"] for row in rows} == {"cut", "finished"}
    assert {"seconds", "acc@1", "config.shape"} < rows[0].keys()
    x = min((trial.config["x"] for trial in results.trials), key=lambda x: abs(x - 0.3))
    assert Path("runs/toy/best/model.txt").read_text() == f"{x} 9"
    assert parfocal.load("runs/toy").to_dict() == results.to_dict()


def test_global_generators_run_on_through_a_pause_and_leak_into_no_other_trial(write_space):
    paused = parfocal.run(write_space(DRAWN, trials=6))
    unbroken = parfocal.run(write_space(DRAWN, trials=1), grace=9)
    draws = curve(unbroken, 0, "draws")
    assert len(set(draws)) == 9
    assert all(curve(paused, t.trial, "draws") == draws[: t.steps] for t in paused.trials)


def test_a_trial_that_meddles_with_the_process_affects_no_other(write_space):
    results = parfocal.run(write_space(faults("meddle", "none")), grace=9)
    assert curve(results, 0, "meddled")[-1] == 2
    assert curve(results, 1, "meddled") == [0] * 9
    assert not [thing for thing in gc.get_objects() if type(thing).__name__ == "Toy"]


def test_bad_trials_end_alone(write_space):
    results = parfocal.run(write_space(faults("raise", "nan", "gaps", "mute")))
    assert [(trial.state, trial.steps, trial.value) for trial in results.trials] == [
        ("failed", 1, None),
        ("diverged", 2, None),
        ("finished", 9, loss(0.5, 8)),
        ("failed", 9, None),
    ]
    assert results.trials[0].error == "RuntimeError: the toy broke"
    assert "toy.py" in results.trials[0].traceback
    assert "training.py" not in results.trials[0].traceback
    assert curve(results, 1, "loss")[-1] == -math.inf
    assert results.best.trial == 2


def test_five_failures_stop_the_search_and_mended_code_starts_it_over(write_space):
    path = write_space(DRAWN + "[fixed]\nfault = 'raise'\n[scheduler]\ngrace = 3", trials=50)
    with pytest.raises(parfocal.Failure, match=r"first 5 trials failed.*the toy broke"):
        parfocal.run(path)
    assert len(parfocal.load("runs/toy").trials) == 5
    Path("toy.py").write_text(Path("toy.py").read_text().replace('== "raise"', '== "never"'))
    assert {trial.state for trial in parfocal.run(path, trials=4).trials} == {"cut", "finished"}


def test_a_metric_that_is_never_reported_stops_the_search(write_space):
    with pytest.raises(parfocal.Failure, match=r"metric los\. Did you mean loss"):
        parfocal.run(write_space(DRAWN, trials=50, metric="'los'"))
    assert len(parfocal.load("runs/toy").trials) == 1


def test_a_failed_export_fails_the_search_and_keeps_its_results(write_space):
    with pytest.raises(parfocal.Failure, match=r"(?s)export failed.*no room"):
        parfocal.run(write_space(faults("export")))
    assert parfocal.load("runs/toy").best.steps == 9
    assert not Path("runs/toy/best").exists()


def test_more_trials_extend_a_search_also_without_its_checkpoints(write_space):
    path = write_space(DRAWN, trials=3)
    first = parfocal.run(path)
    assert parfocal.run(path).table() == first.table()
    shutil.rmtree("runs/toy/checkpoints")
    shutil.rmtree("runs/toy/best")
    more = parfocal.run(path, trials=18)
    rows = more.table().drop_columns("state").to_pylist()
    assert all(row in rows for row in first.table().drop_columns("state").to_pylist())
    assert all(row["loss"] == loss(row["config.x"], row["step"]) for row in rows)
    assert len(more.trials) == 18
    assert Path("runs/toy/best/model.txt").read_text() == f"{more.best.config['x']} 9"


def test_old_and_new_results_never_mix_in_silence(write_space):
    Path("data.txt").write_text("1")
    path = write_space(DRAWN + "[fixed]\ndata = 'data.txt'", trials=1)
    parfocal.run(path, out="out")
    with pytest.raises(parfocal.InputError, match="seed was 0 and is now 1"):
        parfocal.run(path, out="out", seed=1)
    with pytest.raises(parfocal.InputError, match=r"\[fixed\] n was not set and is now 2"):
        parfocal.run(path, out="out", set={"n": 2})

    source = Path("toy.py").read_text()
    Path("toy.py").write_text(source + "# Only a comment.\n")
    parfocal.run(path, out="out")
    Path("toy.py").write_text(source.replace("0.3", "0.4"))
    Path("data.txt").write_text("2")
    with pytest.raises(parfocal.InputError, match=r"code and .*data\.txt changed"):
        parfocal.run(path, out="out")
    assert len(parfocal.run(path, out="out", trials=2, accept_changes=True).trials) == 2


def test_a_folder_with_other_peoples_files_is_left_alone(write_space):
    Path("best").mkdir()
    with pytest.raises(parfocal.InputError, match="has its own best"):
        parfocal.run(write_space(), out=".")


def test_a_search_whose_trials_all_fail_after_the_first_rung_stops_too(write_space):
    with pytest.raises(parfocal.Failure, match="the toy broke"):
        parfocal.run(write_space(DRAWN + "[fixed]\nfault = 'raise'", trials=100))
    assert len(parfocal.load("runs/toy").trials) < 15


def test_credentials_reach_the_trial_and_nothing_that_is_kept(write_space):
    uri = "https://me:hunter2@example.invalid/set?token=hunter2&part=1"
    results = parfocal.run(write_space(faults("raise", "none") + f"\n[fixed]\nname = '{uri}'"))
    shown = "https://example.invalid/set?token=***&part=1"
    assert results.best.config["name"] == shown
    assert results.trials[0].error == f"RuntimeError: the toy broke{shown}"
    kept = [file.read_bytes() for file in Path("runs").rglob("*") if file.is_file()]
    assert not any(b"hunter2" in content for content in kept)


def test_a_search_in_s3_outlasts_an_outage_and_reads_its_data_from_there(
    write_space, s3, monkeypatch
):
    with s3.folder.writing("data.txt") as file:
        file.write_text("7")
    real, calls = training.take_step, itertools.count()

    def step_and_break_s3(trainable):
        if next(calls) == 5:
            s3.proxy.fail_for(3)
        return real(trainable)

    monkeypatch.setattr(training, "take_step", step_and_break_s3)
    path, out = write_space(DRAWN, trials=30), f"{s3.folder}/out"
    results = parfocal.run(path, out=out, set={"data": f"{s3.folder}/data.txt"})
    assert parfocal.load(out).to_dict() == results.to_dict()
    with s3.folder.reading("out") as copy:
        table = pyarrow.parquet.read_table(copy / "results.parquet")
        assert (copy / "best/model.txt").read_text() == f"{results.best.config['x']} 9"
        assert "noise from a trial" in (copy / "logs/trial-0.log").read_text()
        assert len(list(copy.glob("checkpoints/*"))) <= 3 * CONTENDERS
    assert (table.num_rows, set(table["data"].to_pylist())) == (next(calls), {7})
    assert len(set(table["draws"].to_pylist())) == 9  # S3 retries leave the generators alone.

    with s3.folder.writing("data.txt") as file:
        file.write_text("8")
    with pytest.raises(parfocal.InputError, match=r"data\.txt changed"):
        parfocal.run(path, out=out, set={"data": f"{s3.folder}/data.txt"})


def test_an_outage_that_lasts_stops_the_search_and_blames_no_trial(write_space, s3, monkeypatch):
    real, calls = training.take_step, itertools.count()

    def step_and_break_s3(trainable):
        if next(calls) == 5:
            s3.proxy.fail_for(1000)
        return real(trainable)

    monkeypatch.setattr(training, "take_step", step_and_break_s3)
    monkeypatch.setattr("parfocal.search.PATIENCE", 0)
    monkeypatch.setattr("parfocal.journal.bucket.LEASE_SECONDS", 2)
    path = write_space(DRAWN, trials=9)
    with pytest.raises(parfocal.Failure, match="cannot be used"):
        parfocal.run(path, out=str(s3.folder))
    s3.proxy.fail_for(0)
    assert {trial.state for trial in parfocal.run(path, out=str(s3.folder)).trials} == {
        "cut",
        "finished",
    }


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("s3://bucket/out", "cannot be used"),
        ("s3://key:hunter2@bucket/out", "AWS_ACCESS_KEY_ID"),
        ("gs://bucket/out", "neither a folder nor like s3://"),
    ],
)
def test_a_bucket_that_cannot_be_written_is_refused(write_space, s3, out, message):
    s3.proxy.fail_for(1000)
    with pytest.raises(parfocal.InputError, match=message) as refusal:
        parfocal.run(write_space(), out=out)
    assert "hunter2" not in str(refusal.value)
