"""A copy-on-write view of one directory inside another, made of symbolic links.

Reads follow the links. Before Python writes to a linked path, an audit hook replaces the link with
a private copy. Native code raises no audit events, so small trees are mirrored in advance: a file
that it creates there is private too.
"""

import os
import shutil
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, wraps
from pathlib import Path
from typing import Any

OVERWRITE_EVENT = "parfocal.overwrite"
"""An audit event whose argument is a path that native code is about to replace."""

resolve_links = os.path.realpath
"""Unlike `os.path.realpath` during a trial, it also follows the overlay's links."""

_MAX_MIRRORED_ENTRIES = 512
_UNMIRRORED_NAMES = (".", "__pycache__", "mlruns")


@dataclass(frozen=True)
class Overlay:
    source: Path
    directory: Path
    """Both paths are resolved."""
    output_directory: Path
    """It is left out, since it contains `directory`."""
    new_files_log: Path | None = None
    """Lists the files that trials create elsewhere, which are not taken for new input data."""

    def create_links(self) -> None:
        """Link all of `source` that `directory` lacks, and mirror the smallest trees."""
        self._link_entries(Path())
        entries = (entry for entry in _list_entries(self.source) if entry.is_dir())
        trees = [
            _list_small_tree(Path(e)) for e in entries if self._is_directory_link(Path(e.name))
        ]
        remaining = _MAX_MIRRORED_ENTRIES
        for entry_count, subdirectories in sorted(filter(None, trees)):
            if (remaining := remaining - entry_count) < 0:
                break
            for subdirectory in subdirectories:
                self._expand_link(subdirectory.relative_to(self.source))

    def remove_links(self) -> None:
        """Remove the links to `source`, and the mirrored directories that are then empty."""
        for parent, _, names in self.directory.walk(top_down=False):
            source = self.source / parent.relative_to(self.directory)
            for name in names:
                if _is_link_to(parent / name, source / name):
                    (parent / name).unlink()
            if source.is_dir():
                with suppress(OSError):
                    parent.rmdir()

    def detach_path(self, path: Path, *, keep_contents: bool) -> None:
        """Make the absolute `path` private, so that a write to it does not reach `source`."""
        if not path.is_relative_to(self.directory):
            return
        relative = path.relative_to(self.directory)
        for prefix in (*reversed(relative.parents[:-1]), relative):
            link, source = self.directory / prefix, self.source / prefix
            if not _is_link_to(link, source):
                continue
            if source.is_dir():
                self._expand_link(prefix)
            elif source.is_file():
                link.unlink()
                if keep_contents:
                    shutil.copy2(source, link)

    def expand_subdirectories(self, path: Path) -> None:
        """Turn the directory links in `path` into directories, as `os.walk` skips links."""
        if path.is_relative_to(self.directory) and resolve_links(path) == str(path):
            for name in os.listdir(path):  # noqa: PTH208  pathlib would raise the event again.
                relative = (path / name).relative_to(self.directory)
                if not (self.source / relative).is_symlink():
                    self._expand_link(relative)

    def record_new_file(self, path: Path) -> None:
        is_outside = not path.is_relative_to(self.output_directory)
        if self.new_files_log and is_outside and not path.exists() and self.new_files_log.exists():
            with self.new_files_log.open("ab") as log:
                log.write(os.fsencode(resolve_links(path)) + b"\0")

    def _is_directory_link(self, relative: Path) -> bool:
        source = self.source / relative
        return _is_link_to(self.directory / relative, source) and source.is_dir()

    def _expand_link(self, relative: Path) -> None:
        if self._is_directory_link(relative):
            (self.directory / relative).unlink()
            self._link_entries(relative)

    def _link_entries(self, relative: Path) -> None:
        directory = self.directory / relative
        directory.mkdir(parents=True, exist_ok=True)
        for entry in _list_entries(self.source / relative):
            if (source := Path(entry)) == self.output_directory:
                continue
            path = directory / entry.name
            if self.output_directory.is_relative_to(source):
                self._link_entries(relative / entry.name)
                continue
            try:
                path.symlink_to(source)
            except FileExistsError:
                if entry.is_dir() and path.is_dir() and not path.is_symlink():
                    self._link_entries(relative / entry.name)


_active_overlay: Overlay | None = None


def set_active_overlay(overlay: Overlay | None) -> None:
    global _active_overlay
    _active_overlay = overlay
    _install_hooks()


@contextmanager
def suspend_overlay() -> Iterator[None]:
    """For Parfocal's own walks of the directory, which must not expand its links."""
    overlay = _active_overlay
    set_active_overlay(None)
    try:
        yield
    finally:
        set_active_overlay(overlay)


@cache
def _install_hooks() -> None:
    sys.addaudithook(_handle_audit_event)
    os.path.realpath = _resolve_inside_overlay  # type: ignore[assignment]


@wraps(resolve_links)
def _resolve_inside_overlay(path: Any, **options: Any) -> Any:
    """Keep a resolved path in the overlay, so that a write to it is still private."""
    resolved = resolve_links(path, **options)
    if (overlay := _active_overlay) and isinstance(resolved, str):
        absolute = _make_absolute(path)
        is_inside = absolute.is_relative_to(overlay.directory)
        if is_inside and str(overlay.source / absolute.relative_to(overlay.directory)) == resolved:
            return str(absolute)
    return resolved


_HANDLED_EVENTS = frozenset(
    {"open", "os.mkdir", "os.remove", "os.rmdir", "os.rename", "os.truncate", "os.scandir"}
    | {"shutil.rmtree", OVERWRITE_EVENT}
)


def _handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _HANDLED_EVENTS or not (overlay := _active_overlay):
        return
    if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
        return
    if not isinstance(arguments[0], str | bytes | os.PathLike):
        return
    with suppress(OSError):  # The audited call reports what is wrong with the path.
        path = _make_absolute(arguments[0])
        if event == "os.scandir":
            overlay.expand_subdirectories(path)
        elif event in ("os.remove", "os.rmdir"):
            overlay.detach_path(path.parent, keep_contents=True)
        else:
            flags = arguments[2] if event == "open" else 0
            is_truncated = event == OVERWRITE_EVENT or flags & os.O_TRUNC
            overlay.detach_path(path, keep_contents=not is_truncated)
            if event == "os.rename":
                path = _make_absolute(arguments[1])
                overlay.detach_path(path.parent, keep_contents=True)
            overlay.record_new_file(path)


def _make_absolute(path: str | bytes | os.PathLike[str]) -> Path:
    return Path(os.path.normpath(Path(os.fsdecode(path)).absolute()))


def _list_small_tree(root: Path) -> tuple[int, list[Path]] | None:
    """Return the entry count and the directories of a tree, unless it is large or is code."""
    if root.name.startswith(_UNMIRRORED_NAMES):
        return None
    entry_count, directories, queue = 1, [], deque([root])
    while queue:
        directories.append(queue.popleft())
        with suppress(OSError), os.scandir(directories[-1]) as entries:
            for entry in entries:
                entry_count += 1
                if entry_count > _MAX_MIRRORED_ENTRIES or entry.name == "__init__.py":
                    return None
                if entry.is_dir(follow_symlinks=False):
                    queue.append(Path(entry))
    return entry_count, directories


def _list_entries(directory: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(directory) as entries:
            return list(entries)
    except FileNotFoundError, PermissionError:
        return []


def _is_link_to(path: Path, source: Path) -> bool:
    return path.is_symlink() and path.readlink() == source
