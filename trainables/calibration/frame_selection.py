"""Selects frames by their names, as `--frames GLOB` does."""

import os
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path


def select_frames(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """Return the names that match any of `patterns`, or all of them if there is none.

    A pattern matches a whole name, or its end from any `/`. Raises ValueError if one matches none.
    """
    names = list(dict.fromkeys(names))
    for pattern in patterns:
        if not any(_is_match(name, pattern) for name in names):
            examples = ", ".join(dict.fromkeys([*names[:2], *names[-1:]]))
            raise ValueError(
                f"--frames {pattern} matches no frame. They are named like {examples}."
            )
    return [name for name in names if not patterns or any(_is_match(name, p) for p in patterns)]


def select_files(paths: Sequence[Path], patterns: Sequence[str]) -> dict[str, Path]:
    """Return the matching files by name: the path from the directory that has them all."""
    root = os.path.commonpath([path.parent for path in paths])
    files = {path.relative_to(root).as_posix(): path for path in paths}
    return {name: files[name] for name in select_frames(files, patterns)}


def _is_match(name: str, pattern: str) -> bool:
    pattern = pattern.removeprefix("./")
    return name == pattern or fnmatchcase(name, pattern) or fnmatchcase(name, f"*/{pattern}")
