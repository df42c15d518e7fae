"""The `parfocal` command. Each file here without a leading underscore is one subcommand.

A subcommand has a docstring, `add_arguments(parser)` and `main(args)`, which returns the exit
status. It imports what is heavy inside `main`, so that `--help` answers at once.
"""

import argparse
import atexit
import gc
import importlib
import os
import pkgutil
import sys
from collections.abc import Sequence

from parfocal.errors import Failure, InputError
from parfocal.terminal import print_text


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(
        "parfocal", description="Hyperparameter search on Ray Tune, logged to MLflow."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    names = [module.name for module in pkgutil.iter_modules(__path__) if module.name[0] != "_"]
    for name in [name for name in arguments[:1] if name in names] or names:
        module = importlib.import_module(f"{__name__}.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(main=module.main)
        module.add_arguments(command)
    args = parser.parse_args(arguments)
    atexit.register(gc.freeze)  # Collecting torch and Ray at the end would take a second.
    try:
        return args.main(args)
    except (InputError, Failure) as error:
        print_text(error, file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # As in `parfocal show OUT | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
