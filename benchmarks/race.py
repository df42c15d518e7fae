"""One search as a whole command in an empty folder, on Parfocal or on stock Ray Tune."""

import json
import math
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import parfocal
from benchmarks import stock
from benchmarks.measure import Cost, measure
from parfocal import space_file
from parfocal.plan import Options, make_plan
from parfocal.results import read_history
from parfocal.storage import open_folder


class Finish(NamedTuple):
    cost: Cost
    steps: int
    reached: float | None
    """Seconds from the command's start to the end of the first step that met the target."""

    @property
    def seconds(self) -> float:
        return self.reached or self.cost.wall

    def __str__(self) -> str:
        when = f"{self.reached:.0f} s" if self.reached else "not reached"
        return f"{when} (ended after {self.cost.wall:.0f} s and {self.steps} steps)"


def race(
    space: str | Path, target: float | None, peer: dict[str, bool] | None = None, **options: Any
) -> Finish:
    """`space` is a shipped name or a file, and `peer` has the switches of `stock.search`."""
    with tempfile.TemporaryDirectory() as folder:
        stop = "" if target is None else f"\n[stop]\ntarget = {target}\n"
        Path(folder, "race.toml").write_text(space_file.find(space).read_text() + stop)
        command, began = (sys.executable, "-m", __name__, json.dumps([peer, options])), time.time()
        cost = measure(*command, folder=Path(folder))
        steps = json.loads(Path(folder, "steps.json").read_text())
    met = [at - began for at, score in steps if target is not None and score <= target]
    return Finish(cost, len(steps), min(met, default=None))


def _run(peer: dict[str, bool] | None, options: dict[str, Any]) -> list[tuple[float, float]]:
    if peer is not None:
        plan = make_plan("race.toml", Options(**options))
        return stock.search(plan.space, plan.budget, **peer)
    history = read_history(open_folder(parfocal.run("race.toml", **options).out))
    steps = (step for trial in history.trials for step in trial.steps)
    return [(step.time, step.metrics.get(history.space.metric, math.nan)) for step in steps]


if __name__ == "__main__":
    Path("steps.json").write_text(json.dumps(_run(*json.loads(sys.argv[1]))))
