"""A finder that imports the source that a search began with, and runs callbacks after imports."""

import linecache
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import decode_source, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from parfocal.worker.overlay import resolve_links


class ImportHooks:
    def __init__(self) -> None:
        self.sources: dict[str, bytes] = {}
        """By resolved path, the contents that replace those on disk."""
        self.aliases: dict[str, str] = {}
        """By module name, files that `sys.path` would not yield under that name."""
        self.callbacks: dict[str, Callable[[ModuleType], None]] = {}
        """By module name, what to call once, after that module is imported."""

    def run_due_callbacks(self) -> None:
        """Run those of the modules that were imported while this finder was not installed."""
        for name in self.callbacks.keys() & sys.modules.keys():
            self.callbacks.pop(name)(sys.modules[name])

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        finders = (f for f in sys.meta_path if f is not self and hasattr(f, "find_spec"))
        if name in self.aliases:
            spec = spec_from_file_location(name, self.aliases[name])
        else:
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        if spec is None or spec.origin is None:
            spec = self._find_deleted_module(name, path) or spec
        if spec and spec.origin and type(spec.loader) is SourceFileLoader:
            source = self._get_replaced_source(Path(spec.origin))
            if source is not None or name in self.callbacks:
                spec.loader = _Loader(name, spec.origin, source, self.callbacks)
        return spec

    def _find_deleted_module(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        stem = name.rpartition(".")[2]
        for directory in path or sys.path:
            for file in (f"{directory}/{stem}/__init__.py", f"{directory}/{stem}.py"):
                if file in self.sources:
                    return spec_from_file_location(name, file)
        return None

    def _get_replaced_source(self, file: Path) -> bytes | None:
        """Return the snapshot of `file` if it differs from the disk, whose bytecode is cached."""
        if (source := self.sources.get(resolve_links(file))) is not None:
            with suppress(OSError):
                return None if file.read_bytes() == source else source
        return source


class _Loader(SourceFileLoader):
    def __init__(
        self,
        name: str,
        path: str,
        source: bytes | None,
        callbacks: dict[str, Callable[[ModuleType], None]],
    ) -> None:
        super().__init__(name, path)
        self._source, self._callbacks = source, callbacks

    def get_code(self, fullname: str) -> CodeType | None:
        if self._source is None:
            return super().get_code(fullname)
        lines = decode_source(self._source).splitlines(keepends=True)
        linecache.cache[self.path] = len(self._source), None, lines, self.path  # For tracebacks.
        return self.source_to_code(self._source, self.path)

    def exec_module(self, module: Any) -> None:
        super().exec_module(module)
        if callback := self._callbacks.pop(self.name, None):
            callback(module)
