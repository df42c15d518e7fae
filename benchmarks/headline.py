"""For each shipped search, the wall time to one stated error, beside what a user would write.

python -m benchmarks.headline [lens_grid|marker_lrs|nvpo ...]

That is stock Ray Tune with MLflowLoggerCallback and recipe `paper`. Stock also runs our own recipe,
which tells the platform's share from the recipe's. Those two take turns, and each gives the median
of three runs. Recipe `paper` runs once, and gets eleven times our time.
"""

import sys
from typing import Any, NamedTuple

from benchmarks.race import Finish, race

_RUNS, _PATIENCE = 3, 11
_STOCK = {"mlflow": True, "reuse": True}


class Headline(NamedTuple):
    target: float
    paper_space: str
    paper_options: dict[str, Any]


HEADLINES = {
    "lens_grid": Headline(0.5, "lens_grid", {"set": {"recipe": "paper"}, "steps": 50}),
    "marker_lrs": Headline(0.02, "marker_paper", {}),
    "nvpo": Headline(1.0, "nvpo_paper_small", {"steps": 30}),
}


def main(name: str) -> None:
    target, paper_space, paper_options = HEADLINES[name]
    turns = [[race(name, target, peer) for peer in (None, _STOCK)] for _ in range(_RUNS)]
    ours, same = (_median(runs) for runs in zip(*turns, strict=True))
    paper = race(paper_space, target, _STOCK, budget=_PATIENCE * ours.seconds, **paper_options)
    print(
        f"{name} to {target}: {ours}; stock with our recipe {same} "
        f"({same.seconds / ours.seconds:.1f}×); stock with paper {paper} "
        f"({paper.seconds / ours.seconds:.1f}×)",
        flush=True,
    )


def _median(runs: tuple[Finish, ...]) -> Finish:
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


if __name__ == "__main__":
    for name in sys.argv[1:] or HEADLINES:
        main(name)
