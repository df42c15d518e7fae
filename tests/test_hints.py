import pytest

import parfocal

pytestmark = pytest.mark.usefixtures("in_process")


def test_a_search_starts_from_the_best_of_another_whose_ranges_differ(write_space):
    earlier = parfocal.run(write_space("[search]\nx = { uniform = [0, 1] }", trials=20), out="a")
    wider = "[search]\nx = { uniform = [-50, 50] }\nn = { int = [1, 9] }"
    for number, like in enumerate(["a", "a/results.parquet"]):
        first = parfocal.run(write_space(wider, trials=2), out=f"b{number}", like=like).trials[0]
        assert first.config["x"] == earlier.best.config["x"]
    beyond = parfocal.run(write_space("[search]\nx = { uniform = [2, 3] }", trials=2), like="a")
    assert beyond.trials[0].config["x"] == 2


def test_a_resumed_search_keeps_its_hints(write_space):
    path = write_space("[search]\nx = { uniform = [0, 1] }", trials=20)
    parfocal.run(path, out="a")
    hints = parfocal.run(path, like="a", trials=1).space.hints
    assert parfocal.run(path, trials=2).trials[1].config["x"] == hints[1]["x"]


@pytest.mark.parametrize(
    ("like", "message"),
    [
        ("absent", "does not exist"),
        ("toy.py", "is no Parquet table"),
        ("a", "no value that suits name"),
    ],
)
def test_a_search_that_cannot_help_is_refused(write_space, like, message):
    parfocal.run(write_space(), out="a")
    with pytest.raises(parfocal.InputError, match=f"--like {like} .*{message}"):
        parfocal.run(write_space("[search]\nname = { choice = ['p', 'q'] }", trials=2), like=like)
