from pathlib import Path

import pytest

import parfocal

pytestmark = pytest.mark.usefixtures("in_process")

TRAIN = """
def train(config):
    with open(__file__.replace("train.py", "calls"), "a") as calls:
        print(config["x"], file=calls)
    for step in range(1, config["epochs"] + 1):
        yield {"loss": config["x"] + 1 / step}
"""


def run(write_space, epochs, source=TRAIN):
    Path("train.py").write_text(source)
    tables = f"[fixed]\nepochs = {epochs}\n[search]\nx = {{ uniform = [0, 1] }}"
    return parfocal.run(write_space(tables, trainable="'train.py:train'", trials=20))


def test_a_generator_is_cut_or_goes_on_and_never_starts_twice(write_space):
    results = run(write_space, epochs=100)
    assert Path("calls").read_text().split() == [str(t.config["x"]) for t in results.trials]
    assert {(t.state, t.steps) for t in results.trials} <= {("cut", 1), ("cut", 3), ("finished", 9)}
    assert any(trial.state == "cut" for trial in results.trials)
    assert results.best.value == min(trial.config["x"] for trial in results.trials) + 1 / 9
    assert not Path("runs/toy/checkpoints").exists()


def test_a_first_score_that_is_the_same_for_all_cuts_none(write_space):
    results = run(write_space, 100, TRAIN.replace('config["x"] +', 'config["x"] * (step > 1) +'))
    assert min(trial.steps for trial in results.trials) == 3


def test_one_that_returns_early_is_finished_with_its_last_score(write_space):
    best = run(write_space, epochs=5).best
    assert (best.state, best.steps, best.value) == ("finished", 5, best.config["x"] + 1 / 5)


def test_one_that_yields_no_score_fails(write_space):
    with pytest.raises(parfocal.Failure, match="no step reported loss"):
        run(write_space, epochs=0)


def test_one_with_other_arguments_is_refused(write_space):
    with pytest.raises(parfocal.InputError, match="train must take one argument"):
        run(write_space, 1, "def train(config, data):\n    yield")


def test_code_after_last_yield_runs_once_trial_finishes(write_search):
    source = """
        from pathlib import Path
        def train(config):
            for step in range(3):
                yield {"loss": config["x"]}
            Path("model.txt").write_text(str(config["x"]))
    """
    results = parfocal.run(write_search(source, steps=3))
    assert [trial.state for trial in results.trials] == ["finished", "cut"]
    assert {str(file): file.read_text() for file in Path("runs").rglob("model.txt")} == {
        "runs/toy/trials/trial-0/model.txt": "0"
    }


def test_exception_after_last_yield_fails_trial(write_search):
    source = "def train(config):\n    yield {'loss': config['x']}\n    1 / config['x']"
    results = parfocal.run(write_search(source))
    assert [(trial.state, trial.steps) for trial in results.trials] == [
        ("failed", 1),
        ("finished", 1),
    ]


@pytest.mark.parametrize("returned", ["0.1", "{'loss': 0.1}"])
@pytest.mark.parametrize("steps", [2, 5])
def test_returned_score_is_final_score(write_search, returned, steps):
    source = f"""
        def train(config):
            yield {{"loss": 0.1 if config["x"] else 0.9}}
            yield {{"loss": 0.5 if config["x"] else 0.4}}
            return {returned} if config["x"] else None
    """
    results = parfocal.run(write_search(source, steps=steps), grace=steps)
    assert [trial.value for trial in results.ranking] == [0.1, 0.4]
    assert results.table()["loss"].to_pylist() == [0.9, 0.4, 0.1, 0.5]


def test_nested_metrics_are_flattened(write_search):
    source = "def train(config):\n    yield {'val': {'loss': 1 - config['x'], 'top': {1: 0.5}}}"
    results = parfocal.run(write_search(source, metric="'val/loss'"))
    assert (results.best.trial, results.best.value) == (1, 0)
    assert results.table()["val/top/1"].to_pylist() == [0.5, 0.5]


def test_exception_in_iteration_beyond_steps_is_ignored(write_search):
    source = """
        def train(config):
            for epoch in range(100):
                yield {"loss": config["x"] + [3, 2][epoch]}
    """
    assert parfocal.run(write_search(source, steps=2)).best.value == 2
