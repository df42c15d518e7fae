"""Write report.html for a search, also while it runs."""

import argparse

from parfocal.terminal import print_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="OUT", help="the search's output folder")


def main(args: argparse.Namespace) -> int:
    from parfocal.report import page
    from parfocal.results import read_history
    from parfocal.storage import open_folder

    out = open_folder(args.out)
    page.write(read_history(out), out)
    print_text(f"{out}/{page.FILE}")
    return 0
