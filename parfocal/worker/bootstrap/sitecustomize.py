"""Python imports this at start-up in the child processes of a trial, through PYTHONPATH.

A child may be any version of Python 3, so this file uses no recent syntax.
"""

import importlib
import json
import os
import sys
from pathlib import Path


def install_trial_hooks(directory: Path) -> None:
    context = json.loads(os.environ.get("PARFOCAL_TRIAL", "{}"))
    if context.get("python_prefix") != sys.prefix:
        return
    sys.path.insert(0, str(directory.parents[2]))
    try:
        from parfocal.worker.hooks import TrialContext, activate_hooks
    finally:
        del sys.path[0]
    activate_hooks(TrialContext(**context))


def import_shadowed_sitecustomize(directory: Path) -> None:
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != directory]
    this_module = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        sys.modules[__name__] = this_module
        if error.name != __name__:
            raise


if __name__ == "sitecustomize":
    import_shadowed_sitecustomize(Path(__file__).resolve().parent)
    install_trial_hooks(Path(__file__).resolve().parent)
