"""The same as `parfocal run lens_grid`, also where Parfocal is not installed."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from parfocal.cli import main

raise SystemExit(main(["run", "lens_grid", *sys.argv[1:]]))
