"""The same as `parfocal run nvpo`, also where Parfocal is not installed."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from parfocal.cli import main

raise SystemExit(main(["run", "nvpo", *sys.argv[1:]]))
