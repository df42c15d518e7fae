"""Run a search. The same command again resumes it, and more --trials extends it."""

import argparse
import json
import re
import shlex
import sys
import time
from contextlib import closing, redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from parfocal.cli import show
from parfocal.errors import InputError
from parfocal.redaction import MASK, redact_text
from parfocal.storage import Folder
from parfocal.terminal import print_text

if TYPE_CHECKING:
    from parfocal.plan import Plan
    from parfocal.secret_store import SecretStore


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("space", metavar="SPACE", help="a TOML file, or the name of a shipped space")
    add("--out", metavar="DIR", help="a folder, or s3://bucket/folder (default: runs/NAME)")
    add("--set", metavar="NAME=VALUE", action="append", default=[], help="pin a setting")
    add("--trials", metavar="N", type=int, help="trials in all")
    add("--steps", metavar="N", type=int, help="the most steps that one trial gets")
    add("--grace", metavar="N", type=int, help="steps before the first cut")
    add("--budget", metavar="TIME", help="wall time over all runs, as 90s, 10m or 2h")
    add("--seed", metavar="N", type=int, help="seeds the draws and the trials (default: 0)")
    add("--like", metavar="OUT", action="append", default=[], help="start from an earlier search")
    add("--tracking", metavar="URI", help="the MLflow store (default: sqlite:///mlflow.db)")
    add("--accept-changes", action="store_true", help="resume although code or data has changed")
    add("--dry-run", action="store_true", help="check the space and print the plan")
    add("--json", action="store_true", help="print the results as JSON")


def main(args: argparse.Namespace) -> int:
    began = time.time()
    from parfocal import search
    from parfocal.tracking import store
    from parfocal.tracking.follower import Follower

    tracking = store.resolve(args.tracking)
    if args.dry_run:
        _describe(*_plan(args, tracking), redact_text(tracking), as_json=args.json)
        return 0
    ui_command = store.ui_command(tracking)  # Ray may delete a job's working directory later.
    with closing(Follower(tracking)) as follower:
        plan, out = _plan(args, tracking)
        go_on = f"To go on: {_format_resume_command(plan.secrets)}"
        try:
            with redirect_stdout(sys.stderr):
                results = search.execute(plan, out, follower, began, args.accept_changes)
        except KeyboardInterrupt:
            print_text(go_on, file=sys.stderr)
            raise
    show.present(results, as_json=args.json)
    if results.state == "interrupted":
        print_text(go_on, file=sys.stderr)
    hint = f"The report: {out}/report.html\n" if out.exists("report.html") else ""
    hint += f"The figure: {out}/trials.png\n" if out.exists("trials.png") else ""
    hint += f"Compare the trials: {ui_command}"
    print_text(hint, file=sys.stderr if args.json else sys.stdout)
    return {"failed": 1, "interrupted": 130}.get(results.state, 0)


def _plan(args: argparse.Namespace, tracking: str) -> tuple[Plan, Folder]:
    from parfocal import search
    from parfocal.plan import Options, make_plan
    from parfocal.tracking import store

    limits = {name: getattr(args, name) for name in ("trials", "steps", "grace", "seed", "budget")}
    options = Options(set=dict(map(pin, args.set)), like=args.like, **limits)
    # A trainable may print and call MLflow as it is imported.
    with redirect_stdout(sys.stderr), store.use_store(tracking):
        plan = make_plan(args.space, options)
    return plan, search.output(args.out, plan, tracking)


def _describe(plan: Plan, out: Folder, tracking: str, *, as_json: bool) -> None:
    from parfocal.report import tables, text

    if as_json:
        extras = {"rungs": plan.space.rungs, "budget": plan.budget, "tracking": tracking}
        print(json.dumps(asdict(plan.space) | extras | {"out": str(out)}))
    else:
        text.console().print(tables.plan(plan.space, plan.budget, out, tracking))


def _format_resume_command(secrets: SecretStore) -> str:
    def redact_argument(argument: str) -> str:
        assignment = re.fullmatch(r"(--set=)?(?!--)([^=]+)=(.*)", argument, re.DOTALL)
        if assignment and (name := assignment[2].strip()) in secrets.substitutions:
            return f"{assignment[1] or ''}{name}={MASK}{name}"
        return secrets.redact_text(argument)

    is_script = Path(sys.argv[0]).stem not in ("parfocal", "__main__")
    program = ["python", sys.argv[0]] if is_script else ["parfocal"]
    return shlex.join([*program, *map(redact_argument, sys.argv[1:])])


def pin(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set {text} has no value. Write --set {text}=VALUE.")
    return name.strip(), value
