"""Steps until a trial reaches what the best 1% of settings reach, beside Ray Tune and Optuna.

python -m benchmarks.steps FOLDER [COLUMN...]

FOLDER holds one table for each task, with the metric `valid_loss`. Each figure is the median over
31 seeds, with 4 workers. `like` starts from the other tasks in the folder that share the space.
"""

import statistics
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import peer_policies as peers
from parfocal import curves
from parfocal.hints import hints
from parfocal.replay import Bench, steps_to_target
from parfocal.space import Space

SEEDS, WORKERS = 31, 4
_PEERS: dict[str, Callable[[Bench, int], peers.Tuner]] = {
    "asha+random": partial(peers.ray_asha, hyperopt=False),
    "asha+hyperopt": partial(peers.ray_asha, hyperopt=True),
    "optuna": peers.optuna_hyperband,
}
_PRIOR_PLACES = {"good-prior": 0.02, "wrong-prior": 0.9}
"""Each seed takes the next trial from this place in the ranking as its prior."""


def median_steps(column: str, file: Path, benches: dict[Path, Bench]) -> float:
    bench = benches[file]
    target, space = bench.best_hundredth(), bench.space
    if column == "like":
        alike = (
            f for f, other in benches.items() if other.space.search.keys() == space.search.keys()
        )
        others = [other for other in alike if other != file]
        space = replace(space, hints=hints(space, others) if others else [])

    def one(seed: int) -> float:
        if column in _PEERS:
            return peers.steps_to_target(bench, _PEERS[column](bench, seed), target, WORKERS)
        seeded = replace(space, seed=seed, target=target)
        if column in _PRIOR_PLACES:
            seeded = _with_prior(
                seeded, bench, int(_PRIOR_PLACES[column] * len(bench.curves.bests))
            )
        return steps_to_target(bench, seeded, WORKERS) or float("inf")

    return statistics.median(map(one, range(SEEDS)))


def _with_prior(space: Space, bench: Bench, place: int) -> Space:
    prior = bench.curves.settings[bench.curves.bests.argsort()[place + space.seed]]
    return replace(space, search={n: replace(d, prior=prior[n]) for n, d in space.search.items()})


def main(folder: str, *columns: str) -> None:
    files = sorted(Path(folder).glob("*.parquet"))
    benches = {file: Bench(curves.read(file, "valid_loss", "min"), "valid_loss") for file in files}
    print("tasks:", *(file.stem for file in files))
    first = None
    for column in columns or ("parfocal", "like", *_PRIOR_PLACES, *_PEERS):
        medians = [median_steps(column, file, benches) for file in files]
        mean = statistics.geometric_mean(medians)
        first = first or mean
        print(f"{column}: {medians}, geometric mean {mean:.0f}, {mean / first:.2f}×", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
