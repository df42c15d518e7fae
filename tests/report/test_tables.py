from pathlib import Path

from parfocal.dimensions import Dimension
from parfocal.report import tables, text
from parfocal.results import Results
from tests.simulation import Simulation, space


def test_the_grid_shows_each_cell_in_its_place_and_marks_the_cut(capsys):
    search = {"name": Dimension("grid", ["[red]a", "b"]), "n": Dimension("grid", [1, 2, 3])}
    plan = space(search=search, trials=6, steps=3, metric="loss")
    history = Simulation(plan, lambda s, step: s["n"] + 10.0 * (s["name"] == "b")).run()
    text.console().print(tables.summary(Results(Path("out"), history), top=4))
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {"name n 1 2 3", "[red]a 1 2 3 cut", "b 11 cut 12 cut 13 cut"} < set(lines)
    assert {"2 cut 1 3 [red]a 3", "and 2 more", "Best: trial 0, loss 1, name [red]a, n 1."} < set(
        lines
    )
