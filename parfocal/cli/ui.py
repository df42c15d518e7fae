"""Open the MLflow UI on the store in use."""

import argparse

from parfocal.tracking import store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tracking", metavar="URI", help="the store (default: sqlite:///mlflow.db)"
    )
    parser.add_argument("--port", metavar="N", type=int, default=5000, help="(default: 5000)")


def main(args: argparse.Namespace) -> int:
    from parfocal.tracking.ui import open_ui

    open_ui(store.resolve(args.tracking), args.port)
    return 0
