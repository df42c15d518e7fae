"""The versions of the software that runs a search."""

import contextlib
import importlib.metadata
import platform
import subprocess
from pathlib import Path


def versions(folder: Path) -> dict[str, str]:
    """Of what runs the trials, and the commit of the repository around `folder`, if any."""
    found = {"python": platform.python_version()}
    for package in ("parfocal", "ray", "torch"):
        for distribution in importlib.metadata.distributions(name=package):
            found.setdefault(package, distribution.version)
    command = [
        "git",
        "-C",
        str(folder),
        "describe",
        "--always",
        "--dirty",
        "--abbrev=40",
        "--exclude=*",
    ]
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        commit = subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True)
        found["commit"] = commit.strip()
    return found
