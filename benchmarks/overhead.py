"""What the platform costs when steps are free, beside stock Ray Tune.

python -m benchmarks.overhead [grid|drawn ...]

Parfocal always logs to MLflow. Stock runs as it comes, with a new worker for each trial, and with
reused workers.
"""

import sys
from pathlib import Path

from benchmarks.race import race

_PEERS = {
    "grid": [(True, False), (True, True)],
    "drawn": [(False, False), (False, True), (True, True)],
}


def main(search: str) -> None:
    space = Path(__file__).with_name("spaces") / f"free_{search}.toml"
    ours = race(space, None).cost
    print(f"{search}: Parfocal {ours.wall:.1f} s, CPU {ours.cpu:.1f} s")
    for mlflow, reuse in _PEERS[search]:
        stock = race(space, None, {"mlflow": mlflow, "reuse": reuse}).cost
        print(
            f"{search}: stock, {mlflow=}, {reuse=}: {stock.wall:.1f} s "
            f"({stock.wall / ours.wall:.1f}×), CPU {stock.cpu:.1f} s ({stock.cpu / ours.cpu:.1f}×)",
            flush=True,
        )


if __name__ == "__main__":
    for search in sys.argv[1:] or _PEERS:
        main(search)
