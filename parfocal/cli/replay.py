"""Run the policy of a live search on recorded curves, and count the steps to a target."""

import argparse
import json
import math
import statistics
from dataclasses import replace

from parfocal.errors import InputError
from parfocal.terminal import print_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("table", metavar="TABLE", help="a results.parquet, or the output folder of a search")
    add("--metric", metavar="NAME", required=True, help="the column to optimise")
    add("--mode", choices=["min", "max"], type=str.lower, default="min", help="default: min")
    add("--target", metavar="X", type=float, help="default: what the best 1%% of trials reach")
    add("--workers", metavar="N", type=int, default=4, help="default: 4")
    add("--repeats", metavar="R", type=int, default=31, help="searches, each with a seed (31)")
    add("--seed", metavar="N", type=int, default=0, help="the first of those seeds (0)")
    add("--grace", metavar="N", type=int, default=1, help="steps before the first cut (1)")
    add("--like", metavar="TABLE", action="extend", nargs="+", default=[], help="start from these")
    add("--json", action="store_true", help="print the results as JSON")


def main(args: argparse.Namespace) -> int:
    from parfocal import curves
    from parfocal.errors import blame
    from parfocal.hints import hints
    from parfocal.replay import Bench, repeats
    from parfocal.report.text import brief, count

    for name in ("workers", "repeats", "grace", "seed"):
        if not (least := int(name != "seed")) <= getattr(args, name) <= 10**6:
            raise InputError(
                f"--{name} cannot be {getattr(args, name)}. Give {least} to 1,000,000."
            )
    if args.target is not None and not math.isfinite(args.target):
        raise InputError(f"--target cannot be {args.target}. Give a finite number.")
    recorded = curves.read(args.table, args.metric, args.mode)
    with blame(args.table):
        bench = Bench(recorded, args.metric)
    target = bench.best_hundredth() if args.target is None else args.target
    space = replace(bench.space, target=target, grace=min(args.grace, bench.space.steps))
    if args.like:
        with blame("--like"):
            space = replace(space, hints=hints(space, args.like))

    reachable = recorded.bests.min() <= space.loss(target)
    seeded = [replace(space, seed=seed) for seed in range(args.seed, args.seed + args.repeats)]
    steps = repeats(bench, seeded, args.workers) if reachable else [None] * args.repeats
    median = statistics.median(math.inf if taken is None else taken for taken in steps)
    reached = [taken for taken in steps if taken is not None]
    if args.json:
        document: dict[str, object] = {
            "median_steps": None if math.isinf(median) else median,
            "steps": steps,
        }
        document |= {"metric": args.metric, "mode": space.mode, "target": target}
        document |= {"workers": args.workers, "repeats": args.repeats, "reached": len(reached)}
        ranges = {name: {d.kind: d.values} for name, d in space.search.items()}
        print(json.dumps(document | {"search": ranges}))
        return 0
    for name, dimension in space.search.items():
        print_text(f"{name}: {dimension.kind} [{', '.join(map(brief, dimension.values))}]")
    searches = f"{len(reached)} of {args.repeats} searches by {count(args.workers, 'worker')}"
    print_text(f"{searches} reached {args.metric} {brief(target)}.")
    if not reachable:
        print_text(f"The best in the table is {brief(space.loss(float(recorded.bests.min())))}.")
    elif math.isfinite(median):
        print_text(f"Median: {median:,g} steps (fewest {min(reached):,}, most {max(reached):,}).")
    return 0
