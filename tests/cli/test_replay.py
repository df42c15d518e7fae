import json
import math
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from parfocal.cli import main


@pytest.fixture
def replay(tmp_path, capsys):
    def run(rows, *options):
        pyarrow.parquet.write_table(pa.Table.from_pylist(rows), tmp_path / "table.parquet")
        status = main(
            ["replay", str(tmp_path / "table.parquet"), "--metric=loss", "--json", *options]
        )
        out, err = capsys.readouterr()
        return err if status else json.loads(out)

    return run


def rows_of(curves):
    return [
        {"trial": trial, "step": step, "loss": loss, "config.x": float(trial)}
        for trial, curve in enumerate(curves)
        for step, loss in enumerate(curve, 1)
    ]


def bowl(sign=1):
    rng = np.random.default_rng(0)
    return [
        {"trial": trial, "step": step, "loss": sign * ((math.log10(lr) + 3) ** 2 + m + 1 / step)}
        | {"config.lr": lr, "config.m": m, "config.act": "ab"[trial % 2], "config.batch": 32}
        for trial, (lr, m) in enumerate(
            zip(10 ** rng.uniform(-6, 0, 400), rng.random(400), strict=True)
        )
        for step in range(1, 10)
    ]


def test_the_steps_of_all_workers_count(replay):
    rows = rows_of([[4, 3, 2, 1]] * 6)
    options = "--target", "2", "--grace", "4"
    assert replay(rows, *options, "--workers", "1")["median_steps"] == 3
    assert replay(rows, *options, "--workers", "3")["median_steps"] == 2 * 3 + 1


def test_a_step_that_is_never_paid_for_is_never_seen(replay):
    document = replay(rows_of([[1] * 9] * 8 + [[5] * 8 + [0]]), "--target", "0")
    assert (document["median_steps"], document["reached"]) == (None, 0)


def test_curves_that_end_or_diverge_go_no_further(replay):
    rows = rows_of([[3], [3, math.nan, 0], [2, 2, 2, 0.5]])
    document = replay(rows, "--workers", "1", "--grace", "4")
    assert (document["target"], set(document["steps"])) == (0.5, {4, 1 + 4, 2 + 4, 1 + 2 + 4})


def test_ranges_are_inferred_and_the_model_beats_chance(replay):
    document = replay(bowl(), "--repeats", "9")
    kinds = {name: next(iter(kind)) for name, kind in document["search"].items()}
    assert kinds == {"lr": "loguniform", "m": "uniform", "act": "choice"}
    assert document["median_steps"] < 100  # At random, 69 trials would come before one of the 1%.
    assert replay(bowl(-1)[::-1], "--repeats", "9", "--mode", "max")["steps"] == document["steps"]


def test_a_like_table_shortens_the_search(replay, tmp_path):
    cold = replay(bowl(), "--repeats", "5")
    warm = replay(bowl(), "--repeats", "5", "--like", str(tmp_path / "table.parquet"))
    assert warm["median_steps"] < 0.7 * cold["median_steps"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"trial": 0, "step": 1, "Loss2": 1.0}], "has no column loss. Did you mean Loss2?"),
        ([{"trial": 0, "step": 1, "loss": "a"}], "has no numbers in loss."),
        (rows_of([[1], [2]]) * 2, "has step 1 of trial 0 twice."),
        (rows_of([[1, 2]]), "has no config.NAME column that differs"),
        (rows_of([[math.nan]] * 2), "has no finite loss."),
    ],
)
def test_a_bad_table_is_refused(replay, rows, message):
    assert message in replay(rows)


def test_it_needs_no_ray(replay, tmp_path):
    replay(rows_of([[1], [2]]))
    code = "import sys; sys.modules['ray'] = None; from parfocal.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "replay", tmp_path / "table.parquet", "--metric", "loss"]
    assert "31 of 31 searches" in subprocess.check_output(command, text=True)
