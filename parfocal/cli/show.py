"""Print the ranked trials of a search, also while it runs."""

import argparse
import json
import sys

from parfocal.results import Results, load
from parfocal.terminal import print_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="OUT", help="the search's output folder")
    parser.add_argument("--top", metavar="N", type=int, default=100, help="trials to list (100)")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")


def main(args: argparse.Namespace) -> int:
    present(load(args.out), as_json=args.json, top=args.top)
    return 0


def strict_json(document: object) -> str:
    """JSON has no NaN or infinity, so those become text."""
    return json.dumps(json.loads(json.dumps(document), parse_constant=str))


def present(results: Results, *, as_json: bool, top: int = 20) -> None:
    if as_json:
        print(strict_json(results.to_dict()))
    else:
        from parfocal.report import tables, text

        text.console().print(tables.summary(results, top))
    if results.reason:
        print_text(results.reason, file=sys.stderr)
