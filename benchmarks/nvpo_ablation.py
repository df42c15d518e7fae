"""The supplement's Table 1 from a finished ablation, as the mean ± deviation over its seeds.

parfocal run nvpo_ablation
python -m benchmarks.nvpo_ablation runs/nvpo_ablation
"""

import argparse

import numpy as np

import parfocal

ROWS = {"no_multi_scale": "NVPO-MSE", "no_shared_weights": "NVPO-SW", "full": "NVPO (full)"}
COLUMNS = {
    "aa_0.1": "AA@0.1°",
    "aa_0.5": "AA@0.5°",
    "aa_2": "AA@2°",
    "mean": "Mean",
    "median": "Median",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out")
    results = parfocal.load(parser.parse_args().out)
    last = [row for row in results.table().to_pylist() if row["step"] == results.space.steps]
    print("| | Seeds |", " | ".join(COLUMNS.values()), "|")
    print("| --- " * (2 + len(COLUMNS)) + "|")
    for variant, name in ROWS.items():
        seeds = np.array([[r[c] for c in COLUMNS] for r in last if r["config.variant"] == variant])
        if len(seeds) < 2:
            parser.error(f"{name} has finished on fewer than two seeds.")
        cells = (f"{column.mean():.3f} ± {column.std(ddof=1):.3f}" for column in seeds.T)
        print(f"| {name} | {len(seeds)} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
