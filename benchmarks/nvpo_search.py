"""The winner of a ten-minute search. Other arguments go to the search."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import ROOT, measure


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        options = "--budget", "10m", "--out", "out", "--json", *sys.argv[1:]
        cost = measure(sys.executable, ROOT / "search" / "nvpo.py", *options, folder=Path(folder))
        results = json.loads(cost.output)
        print(f"{len(results['trials'])} trials in {cost.wall:.0f} s, best {results['best']}")
        print(Path(folder, "out", "best", "metrics.json").read_text())


if __name__ == "__main__":
    main()
