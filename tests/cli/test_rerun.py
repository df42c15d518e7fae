import json
from pathlib import Path

import pytest

import parfocal
from parfocal.cli import main

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture
def results(write_space):
    tables = "[search]\nfault = { grid = ['none', 'raise'] }\n[scheduler]\ngrace = 3"
    return parfocal.run(write_space(tables, seeds=2))


@pytest.mark.parametrize("trial", [0, 2])
def test_a_trial_gives_its_curve_again_and_changes_nothing(results, capsys, trial):
    before = {path: path.stat().st_mtime_ns for path in Path("runs").rglob("*")}
    assert main(["rerun", "runs/toy", str(trial), "--json", "--export", "again"]) == 0
    document = json.loads(capsys.readouterr().out.splitlines()[-1])
    rows = [row for row in results.table().to_pylist() if row["trial"] == trial]
    assert [step["draws"] for step in document["curve"]] == [row["draws"] for row in rows]
    assert document["same"]
    assert Path("again/model.txt").read_text() == "0.5 9"
    assert before == {path: path.stat().st_mtime_ns for path in Path("runs").rglob("*")}


@pytest.mark.usefixtures("results")
def test_a_failed_trial_raises_for_the_debugger():
    with pytest.raises(RuntimeError, match="the toy broke"):
        main(["rerun", "runs/toy", "1"])


@pytest.mark.usefixtures("results")
def test_changed_code_and_the_first_step_that_differs_are_named(capsys):
    Path("toy.py").write_text(Path("toy.py").read_text().replace("1 / step", "1 / step**2"))
    assert main(["rerun", "runs/toy", "best"]) == 0
    out, err = capsys.readouterr()
    assert "the trainable's code changed" in err
    assert "differs from the search's from step 2." in out


@pytest.mark.usefixtures("results")
def test_an_unknown_trial_is_refused(capsys):
    assert main(["rerun", "runs/toy", "-1"]) == 2
    assert "has no trial -1. Its last is 2." in capsys.readouterr().err


def test_rerun_claims_no_match_without_recorded_score(write_space, capsys):
    grid = "[search]\nfault = { grid = ['none', 'gaps'] }\n[scheduler]\ngrace = 4"
    parfocal.run(write_space(grid, steps=4))
    assert main(["rerun", "runs/toy", "1", "--steps", "1", "--json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["same"] is None
    assert "was not compared" in err
    assert main(["rerun", "runs/toy", "1", "--steps", "3"]) == 0
    assert "is the search's up to step 2, the last that was compared" in capsys.readouterr().out


def test_rerun_requires_value_whose_userinfo_was_redacted(write_space, capsys):
    parfocal.run(write_space("[fixed]\nname = 'https://me:hunter2@host/data'", steps=1))
    assert main(["rerun", "runs/toy", "0"]) == 2
    assert "Add --set name=VALUE" in capsys.readouterr().err
