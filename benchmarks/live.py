"""Wall time until a live search of a shipped trainable reaches a target, beside stock Ray Tune.

python -m benchmarks.live [lens|lens-best|marker [SEED...]]

The lens's target is what the best 1% of 500 random settings reach, or the very best of them. The
marker's is twice the error of its tuned rates. Stock does not log to MLflow here.
"""

import multiprocessing
import statistics
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.race import race
from benchmarks.stock import curve
from parfocal.plan import Options, make_plan
from parfocal.space import Space

MOST_SECONDS = 180
_DRAWS = 500
_LENS_PLACES = {"lens": _DRAWS // 100, "lens-best": 1}
_STOCK = {"mlflow": False, "reuse": True}


def main(name: str, seeds: list[int]) -> None:
    file, ratios = _file("marker" if name == "marker" else "lens"), []
    for seed in seeds:
        if name == "marker":
            target = 2 * [*curve(_space(file, seed), {})][-1]
        else:
            target = _ranked_draws(file)[_LENS_PLACES[name] - 1]
        ours, stock = (
            race(file, target, peer, budget=MOST_SECONDS, seed=seed) for peer in (None, _STOCK)
        )
        print(f"{name}, seed {seed}, to {target:.3g}: {ours}; stock {stock}", flush=True)
        ratios.append(stock.seconds / ours.seconds)
    print(f"{name}: {statistics.geometric_mean(ratios):.1f}× less wall time")


def _file(trainable: str) -> str:
    return str(Path(__file__).with_name("spaces") / f"live_{trainable}.toml")


def _space(file: str, seed: int) -> Space:
    return make_plan(file, Options(trials=1, seed=seed)).space


@cache
def _ranked_draws(file: str) -> list[float]:
    with multiprocessing.get_context("spawn").Pool() as pool:
        return sorted(pool.map(partial(_best_of_a_draw, _space(file, 0)), range(_DRAWS), 1))


def _best_of_a_draw(space: Space, draw: int) -> float:
    rng = np.random.default_rng([draw, 1])
    return min(curve(space, {name: d.from_unit(rng.random()) for name, d in space.search.items()}))


if __name__ == "__main__":
    for name in sys.argv[1:2] or (*_LENS_PLACES, "marker"):
        main(name, [*map(int, sys.argv[2:] or range(9 if name == "lens" else 3))])
