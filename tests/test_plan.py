import json
from pathlib import Path

import pytest

from parfocal.cli import main
from parfocal.errors import InputError
from parfocal.plan import Options, make_plan

X = "[search]\nx = "


@pytest.mark.parametrize(
    ("tables", "keys", "message"),
    [
        ("[search]\nnmae = { grid = ['a'] }", {}, "not a setting of Toy. Did you mean name?"),
        ("[fixed]\nn = 1.5", {}, "[fixed] n cannot be 1.5. Give a valid integer."),
        ("[fixed]\nx = '0.1'", {}, "[fixed] x cannot be '0.1'. Give a valid number."),
        ("[fixed]\nn = true", {}, "[fixed] n cannot be True."),
        ("[fixed]\nn = -1", {}, "n must be 0 or more."),
        ("[fixed]\nfault = 'odd'", {}, "fault cannot be 'odd'. Give 'none', 'raise'"),
        ("[fixed]\ndata = 'absent.csv'", {}, "absent.csv, which does not exist."),
        ("[search]\nn = { uniform = [1, 4] }", {}, "[search] n does not take every value of"),
        (X + "{ uniform = [1, 0] }", {}, "x has a reversed range. Write uniform = [0, 1]."),
        (X + "{ uniform = [1, 1] }", {}, "[search] x has an empty range."),
        (X + "{ uniform = [0, inf] }", {}, "Give two numbers"),
        (X + "{ int = [0.5, 3] }", {}, "Give two whole numbers"),
        (X + "{ loguniform = [0, 1] }", {}, "Start above 0"),
        (X + "{ choice = [] }", {}, "[search] x has no list of values."),
        (X + "{ grid = [1, 1] }", {}, "has a value twice"),
        (X + "{ log_uniform = [1, 2] }", {}, "Did you mean loguniform?"),
        (X + "{ uniform = [0, 1], prior = 2 }", {}, "has the prior 2."),
        (X + "[1, 2]", {}, "[search] x needs one of uniform"),
        (X + "{ uniform = [0, 1] }", {}, "trials is missing"),
        (X + "{ grid = [1, 2] }", {"trials": 1}, "would leave out some of the 2 grid cells"),
        (X + "{ grid = [1] }\n[fixed]\nx = 1", {}, "x is in both [fixed] and [search]."),
        (f"{X}{{ grid = {[*range(400)]} }}\nn = {{ grid = {[*range(400)]} }}", {}, "160,000 cells"),
        (X + "{ logint = [0, 9] }", {}, "is logint from 0. Start above 0, or use int."),
        (X + "{ uniform = [0, 1], step = 0.3 }", {}, "in steps of 0.3. End it at 0.9."),
        (X + "{ uniform = [0, 1], step = 0 }", {}, "has the step 0."),
        (X + "{ uniform = [0, 1], step = 0.5, prior = 0.4 }", {}, "between its steps. Give 0.5."),
        (X + "{ loguniform = [1, 2], step = 1 }", {}, "which takes no step."),
        (X + "{ uniform = [0, 1], stpe = 1 }", {}, "has the unknown key stpe."),
        (X + "{ grid = [1, 2], when = 'n' }", {}, "has a when that is no table."),
        (X + "{ grid = [1, 2], when = { nmae = 'a' } }", {}, "Did you mean name?"),
        (X + "{ grid = [1, 2], when = { x = 1 } }", {}, "a circle"),
        (X + "{ grid = [1], when = { n = 3 } }\nn = { grid = [1, 2] }", {}, "x needs n to be 3"),
        ("[stop]\ntarget = 1", {"seeds": 3}, "[stop] target ends the search before seeds"),
        ("[tradeoff]\nmode = 'min'", {}, "[tradeoff] metric is missing."),
        ("[tradeoff]\nmetric = 'loss'", {}, "Name a second objective."),
        ("", {"plateau": 2}, "Move it to [stop]."),
        ("", {"trainable": "'toy.py:loss'"}, "loss yields nothing."),
        ("[scheduler]\ngrace = 10", {}, "[scheduler] grace is over steps."),
        ("[scheduler]\nreduction_factor = 1", {}, "[scheduler] reduction_factor cannot be 1."),
        ("[resources]\ngpus = 1.5", {}, "[resources] gpus cannot be 1.5."),
        ("[serach]", {}, "serach is not a key here. Did you mean search?"),
        ("", {"grace": 2}, "Move it to [scheduler]."),
        ("", {"metric": None}, "metric is missing."),
        ("", {"mode": "'lowest'"}, "mode cannot be 'lowest'. Give 'min' or 'max'."),
        ("", {"steps": 0}, "steps cannot be 0."),
        ("", {"steps": "nine"}, "it is not TOML"),
        ("", {"trainable": "'tyo.py:Toy'"}, "Did you mean toy.py?"),
        ("", {"trainable": "'toy.py:Toys'"}, "toy.py has no Toys. Did you mean Toy?"),
        ("", {"trainable": "'absent.module:Toy'"}, "No module named 'absent'"),
        ("", {"trainable": "'pathlib:Path'"}, "Path has no Config."),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)  # fmt: skip
def test_a_bad_space_is_refused_in_one_line(write_space, capsys, tables, keys, message):
    assert main(["run", str(write_space(tables, **keys))]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("toy.toml: ")
    assert message in line
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "y=1"], "--set y is not a setting of Toy."),
        (["--set", "n=few"], "--set n cannot be 'few'."),
        (["--set", "n"], "Write --set n=VALUE."),
        (["--budget", "soon"], "--budget cannot be 'soon'."),
        (["--budget", "0"], "--budget cannot be '0'."),
        (["--trials", "0"], "--trials cannot be 0."),
        (["--tracking", "./mlruns"], "is no MLflow store."),
        (["--out", "toy.py/out"], "cannot be written"),
    ],
)
def test_a_bad_option_is_refused(write_space, capsys, options, message):
    assert main(["run", str(write_space()), *options]) == 2
    assert message in capsys.readouterr().err


def test_an_unknown_name_gets_the_nearest_shipped_one():
    with pytest.raises(InputError, match="Did you mean lens_grid"):
        make_plan("lensgrid", Options())


def test_set_reads_text_by_the_type_of_the_setting(write_space):
    given = {"x": "1e-3", "name": "007", "flag": "TRUE", "shape": "2, 3", "data": "none"}
    fixed = make_plan(write_space(), Options(set=given | {"fault": "none"})).space.fixed
    typed = {"x": 0.001, "name": "007", "flag": True, "shape": [2, 3], "data": None}
    assert fixed == typed | {"fault": "none"}


def test_pinning_takes_a_setting_out_of_the_search(write_space):
    path = write_space(X + "{ uniform = [0, 1] }\nn = { grid = [1, 2] }", trials=50)
    assert make_plan(path, Options(set={"n": 3})).space.trials == 50
    assert make_plan(path, Options(set={"x": 0})).space.trials == 2
    assert make_plan(path, Options(set={"x": 0, "n": 3})).space.trials == 1


def test_each_variant_has_a_default_folder_of_its_own(write_space):
    def out(**options):
        return make_plan(write_space(), Options(**options)).default_out

    assert out() == out(trials=3, budget="1m") == Path("runs/toy")
    assert out(set={"x": "1", "n": "2"}) == out(set={"n": 2, "x": 1.0})
    assert (
        len({out(), out(seed=0), out(seed=1), out(steps=1), out(grace=1), out(set={"n": 1})}) == 6
    )


def test_paths_start_from_the_file_or_from_the_working_folder(write_space, monkeypatch, tmp_path):
    path = write_space("[fixed]\ndata = 'toy.py'").resolve()
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert make_plan(path, Options()).space.fixed["data"] == str(tmp_path / "toy.py")
    assert make_plan(path, Options(set={"data": "../toy.toml"})).space.fixed["data"] == str(path)


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("10m", 600), ("1h 30 MIN", 5400)])
def test_budgets_are_read_as_people_type_them(write_space, text, seconds):
    assert make_plan(write_space(), Options(budget=text)).budget == seconds


def test_a_space_from_notepad_reads_the_same(write_space):
    path = write_space(X + "{ grid = [1, 2] }")
    clean = make_plan(path, Options()).space
    text = path.read_text().replace("min", "MIN").replace("[search]", "[Search]")
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert make_plan(path, Options()).space == clean


def test_a_dry_run_prints_the_plan_and_writes_nothing(write_space, capsys):
    path = write_space(X + "{ grid = [1, 2] }")
    assert main(["run", str(path), "--dry-run"]) == 0
    assert "at steps 1, 3, 9" in capsys.readouterr().out
    assert main(["run", str(path), "--dry-run", "--json", "--tracking", "http://me:pw@host"]) == 0
    plan = json.loads(capsys.readouterr().out)
    assert (plan["trials"], plan["tracking"]) == (2, "http://host")
    assert not {"runs", "mlflow.db"} & {file.name for file in Path().iterdir()}
