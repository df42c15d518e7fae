"""Repeat one trial in this process, for a debugger. The search's output is left as it is."""

import argparse
import math
import sys
from contextlib import redirect_stdout
from pathlib import Path

from parfocal.cli import run, show
from parfocal.errors import InputError
from parfocal.terminal import print_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("out", metavar="OUT", help="the search's output folder")
    add("trial", metavar="TRIAL", help="its number, or best")
    add("--steps", metavar="N", type=int, help="default: as many as it took in the search")
    add("--set", metavar="NAME=VALUE", action="append", default=[], help="change a setting")
    add("--export", metavar="DIR", type=Path, help="then export it to this new folder")
    add("--json", action="store_true", help="print the curve as JSON")


def main(args: argparse.Namespace) -> int:
    from parfocal.report.text import brief
    from parfocal.rerun import prepare_rerun
    from parfocal.results import read_history
    from parfocal.storage import open_folder

    history = read_history(out := open_folder(args.out))
    metric, most = history.space.metric, history.space.steps
    trial = {str(t.number): t for t in history.trials}.get(args.trial)
    if not (trial := history.best() if args.trial.lower() == "best" else trial):
        raise InputError(
            f"{args.out} has no trial {args.trial}. Its last is {len(history.trials) - 1}."
        )
    if args.steps is not None and not 1 <= args.steps <= most:
        raise InputError(f"--steps cannot be {args.steps}. Give 1 to {most:,}.")
    if (
        args.export
        and args.export.exists()
        and (args.export.is_file() or any(args.export.iterdir()))
    ):
        raise InputError(f"--export {args.export} is in use. Give a new folder.")
    # A trial that raised did so in the step after its last.
    count = args.steps or min(max(trial.step + (trial.state == "failed"), 1), most)

    curve, compared_steps, differing_steps = [], [], []
    lines = sys.stderr if args.json else sys.stdout
    changes = dict(map(run.pin, args.set))
    with redirect_stdout(lines), prepare_rerun(history, trial, changes, out) as rerun:
        if args.export and not rerun.exports:
            raise InputError(f"{history.space.trainable} has no export. Leave out --export.")
        if rerun.changed:
            print_text(f"Since the search, {' and '.join(rerun.changed)} changed.", sys.stderr)
        for step, metrics in enumerate(rerun.steps(count, args.export), 1):
            curve.append({"step": step} | metrics)
            was = trial.steps[step - 1].metrics.get(metric) if step <= trial.step else None
            note = ""
            if was is not None:
                compared_steps.append(step)
                if not _is_same_score(metrics.get(metric), was):
                    differing_steps.append(step)
                    note = f" (the search had {metric} {was:.7g})"
            values = ", ".join(f"{name} {brief(value)}" for name, value in metrics.items())
            print_text(f"step {step}: {values}{note}")
    if len(curve) < min(count, trial.step):  # The function has returned earlier than in the search.
        differing_steps.append(len(curve) + 1)
    if differing_steps:
        is_same, verdict = False, f"differs from the search's from step {differing_steps[0]}"
    elif not compared_steps:
        is_same, verdict = None, f"was not compared: the search has no {metric} for these steps"
    elif compared_steps[-1] < max(len(curve), trial.scored_step):
        is_same = True
        verdict = f"is the search's up to step {compared_steps[-1]}, the last that was compared"
    else:
        is_same, verdict = True, "is the search's"
    print_text(f"The curve of trial {trial.number} {verdict}.", lines)
    if args.json:
        document = {"trial": trial.number, "same": is_same, "compared_steps": compared_steps}
        print(show.strict_json(document | {"config": history.config(trial), "curve": curve}))
    return 0


def _is_same_score(score: float | None, recorded: float) -> bool:
    if score is None:
        return False
    return math.isclose(score, recorded, rel_tol=1e-6) or repr(score) == repr(recorded)
