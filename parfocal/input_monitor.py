"""Notices that data changes, between the runs of a search and during one."""

import os
import re
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from parfocal import job_folder
from parfocal.errors import InputError
from parfocal.inputs import Input, list_input_files
from parfocal.settings import Schema
from parfocal.storage import Disk, Folder

_OUTPUT_NAME = re.compile(
    r"(?i)(^|_)(out(put)?|logs?|logging|save|cache|te?mp|results?|runs?|work|tracking|checkpoint"
    r"|ckpt)_?(dir|directory|folder|root)$|(^|_)(out(put)?|logs?|save|cache|results?)(_|$)"
)
_MAX_TIME_SHARE = 0.02
"""Of the driver's time, for checking a large directory."""


def is_output_name(name: str) -> bool:
    """Return whether a hyperparameter such as `log_dir` names a path that trials write to."""
    return bool(_OUTPUT_NAME.search(name))


def find_implicit_inputs(
    values: Iterable[tuple[str, Any]], fixed_names: Collection[str], schema: Schema
) -> dict[str, Path]:
    """Return by label the paths that a trainable gets as they are: in defaults and in strings."""
    paths = {}
    for name, default_paths in schema.list_default_paths().items():
        if name not in fixed_names and not is_output_name(name):
            for index, path in enumerate(default_paths, 1):
                label = name if len(default_paths) == 1 else f"{name} #{index}"
                paths[f"the default of {label}"] = path
    for name, value in values:
        if not (is_output_name(name) or schema.list_addresses(name, value)):
            paths |= {text: Path(text) for text in _iter_strings(value) if _names_data(text)}
    return paths


def read_implicit_inputs(paths: dict[str, Path], out: Folder) -> dict[str, Input]:
    """Describe those that are readable, and that contain nothing which a search writes."""
    written = [Path.cwd(), Path("mlruns").resolve(), Path("mlflow.db").resolve()]
    written += [out.root.resolve()] if isinstance(out, Disk) else []
    inputs = {}
    for label, path in paths.items():
        with suppress(InputError, OSError):
            resolved = path.expanduser().resolve()
            if resolved.exists() and not any(p.is_relative_to(resolved) for p in written):
                inputs[label] = Input.at(str(resolved))
    return inputs


class InputMonitor:
    """Compares the sizes and times of local inputs, and their digests if those differ."""

    def __init__(
        self,
        inputs: dict[str, Input],
        ignored_paths: Iterable[Path] = (),
        new_files_log: Path | None = None,
    ) -> None:
        """`new_files_log` has the paths of the files that trials create, separated by NUL."""
        self._new_files_log = new_files_log
        self._ignored_prefixes = tuple(str(path.resolve()) for path in ignored_paths)
        self._inputs = {
            label: (found.folder.root, found)
            for label, found in inputs.items()
            if isinstance(found.folder, Disk) and not job_folder.contains(found.folder.root)
        }
        self._versions = {label: self._list_versions(label) for label in self._inputs}
        self._next_check = 0.0
        self._changed_label: str | None = None
        self.has_skipped_check = False

    def find_changed_input(self, *, force: bool = False) -> str | None:
        """Return the label of an input that has changed. Large ones are checked less often."""
        if self._changed_label or not self._inputs:
            return self._changed_label
        began = time.monotonic()
        self.has_skipped_check = began < self._next_check and not force
        if self.has_skipped_check:
            return None
        self._changed_label = next(filter(self._has_changed, self._inputs), None)
        self._next_check = began + (time.monotonic() - began) / _MAX_TIME_SHARE
        return self._changed_label

    def _has_changed(self, label: str) -> bool:
        directory, found = self._inputs[label]
        try:
            earlier, current = self._versions[label], self._list_versions(label)
            if earlier == current:
                return False
            # A trial's cache is no new data, and nor is a file unlike the others, such as a lock.
            kinds, caches = {(path.parent, path.suffix) for path in earlier}, self._read_new_files()
            if earlier == {
                path: version
                for path, version in current.items()
                if path in earlier
                or ((path.parent, path.suffix) in kinds and path.resolve() not in caches)
            }:
                return False
            self._versions[label] = current
            return Input.at(str(directory / found.names[0])).digest != found.digest
        except InputError, OSError, IndexError:
            return True

    def _read_new_files(self) -> set[Path]:
        log = self._new_files_log.read_bytes() if self._new_files_log else b""
        return {Path(os.fsdecode(path)) for path in log.split(b"\0")}

    def _list_versions(self, label: str) -> dict[Path, tuple[int, int]]:
        directory, found = self._inputs[label]
        return {
            path: (status.st_size, status.st_mtime_ns)
            for path, status in list_input_files(directory, found.names).items()
            if not str(path).startswith(self._ignored_prefixes) and path.suffix != ".pyc"
        }


def _names_data(text: str) -> bool:
    """Source code does not count, nor does an absolute directory, which may be as broad as /tmp."""
    with suppress(OSError, ValueError):
        path = Path(text)
        if path.is_dir():
            return not (path.is_absolute() or any(path.glob("*.py")))
        return path.is_file() and path.suffix != ".py"
    return False


def _iter_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _iter_strings(item)
    elif isinstance(value, dict):
        yield from _iter_strings([item for key, item in value.items() if not is_output_name(key)])
