"""The whole default lens grid, on the default pane and on others, beside OpenCV."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import ROOT, measure
from trainables.experiments.opencv_baseline import best_opencv
from trainables.lens.config import LensConfig


def main() -> None:
    for scene in map(int, sys.argv[1:] or range(3)):
        with tempfile.TemporaryDirectory() as folder:
            options = "--set", f"scene={scene}", "--out", "out", "--json"
            script = ROOT / "search" / "lens_grid.py"
            cost = measure(sys.executable, script, *options, folder=Path(folder), memory=True)
            ours = json.loads(Path(folder, "out/best/metrics.json").read_text())["test_rms"]
        best = json.loads(cost.output)["best"]
        capture = LensConfig(scene=scene).capture()
        peer, model = best_opencv(capture.training, capture.test)
        print(
            f"scene {scene}: {cost.wall:.0f} s, {cost.memory / 2**30:.2f} GiB, winner "
            f"{best['config']['depth']} × {best['config']['width']}, validation "
            f"{best['value']:.2g} px, test {ours:.2g} px, OpenCV {peer:.3g} px ({model}), "
            f"{peer / ours:.0f}× lower",
            flush=True,
        )


if __name__ == "__main__":
    main()
