"""The same as `parfocal run marker_lrs`, also where Parfocal is not installed."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from parfocal.cli import main

raise SystemExit(main(["run", "marker_lrs", *sys.argv[1:]]))
