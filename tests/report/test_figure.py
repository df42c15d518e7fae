from pathlib import Path

from PIL import Image

import parfocal

PLOTTED = """
from matplotlib.figure import Figure
from toy import Toy

class Plotted(Toy):
    @staticmethod
    def plot_trials(trials):
        width, height = max(t["n"] for t in trials), 1 / (len(trials) - 1)
        assert all("loss" in trial for trial in trials)
        return Figure(figsize=(width, height))
"""


def search(write_space, values):
    Path("plotted.py").write_text(PLOTTED)
    tables = f"[search]\nn = {{ grid = {values} }}"
    return parfocal.run(write_space(tables, trainable='"plotted.py:Plotted"', steps=1), out="out")


def test_a_trainable_draws_its_finished_trials_into_the_report(write_space, in_process):
    search(write_space, [2, 3, 4])
    assert Image.open("out/trials.png").size == (400, 50)
    assert "All finished trials" in Path("out/report.html").read_text()


def test_a_fault_in_the_drawing_costs_only_the_picture(write_space, in_process, capsys):
    assert search(write_space, [2]).state == "finished"
    assert "trials.png was not drawn: ZeroDivisionError" in capsys.readouterr().err
    assert Path("out/report.html").exists() and not Path("out/trials.png").exists()
