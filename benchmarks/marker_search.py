"""The winner of a five-minute search for the marker's rates, beside a chessboard and a star."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.marker_accuracy import report
from benchmarks.measure import ROOT, measure
from trainables.marker import load_marker


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        script = ROOT / "search" / "marker_lrs.py"
        options = "--budget", "5m", "--out", "out", "--json", *sys.argv[1:]
        cost = measure(sys.executable, script, *options, folder=Path(folder))
        results = json.loads(cost.output)
        print(f"{len(results['trials'])} trials in {cost.wall:.0f} s, best {results['best']}")
        report(load_marker(Path(folder, "out", "best")))


if __name__ == "__main__":
    main()
