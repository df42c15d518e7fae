"""A trainable's source as it is when a search starts, and the digests that identify it."""

import ast
import hashlib
import os
import sys
import sysconfig
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

CODE = "the trainable's code"
DEPENDENCIES = "the code beside the trainable"
"""The names of the digests in a run's record."""

_MAX_SCANNED_ENTRIES = 20_000
_MAX_SCANNED_BYTES = 16 * 2**20
_SKIPPED_DIRECTORIES = (".", "__pycache__", "mlruns", "node_modules", "runs", "site-packages")


@dataclass(frozen=True)
class Code:
    file: Path
    package: Path | None
    """The directory of its top-level package, if it is in one."""
    digests: dict[str, str]
    """Comments and layout do not count."""
    sources: dict[str, bytes]
    """By resolved path, every module that a trial may import from outside the installed ones."""

    @classmethod
    def of(cls, trainable: type, imported_modules: Iterable[str] = ()) -> Self:
        """`imported_modules` are those that the import of `trainable` has loaded."""
        module = sys.modules[trainable.__module__]
        file = Path(module.__file__ or "").resolve()
        package = file.parents[module.__package__.count(".")] if module.__package__ else None
        root = (package or file).parent
        nearby = _scan_sources(package or root)
        own = _follow_imports([file], root, package)
        starts = [file, *(p / "__init__.py" for p in file.parents if root in p.parents)]
        reachable = _follow_imports(starts, root, package if _is_installed(file) else None)
        if any(b"import_module" in text or b"__import__" in text for text in reachable.values()):
            reachable |= nearby
        others = [text for path, text in reachable.items() if path not in own]
        digests = {CODE: _compute_digest(own.values()), DEPENDENCIES: _compute_digest(others)}
        sources = nearby | reachable
        for name, path in _find_module_files(imported_modules).items():
            sources[path] = path.read_bytes()
            if path.resolve() not in reachable:  # It was found through another `sys.path` entry.
                digests[f"the module {name}"] = _compute_digest([sources[path]])
        return cls(file, package, digests, {str(p.resolve()): s for p, s in sources.items()})


def _follow_imports(starts: list[Path], root: Path, package: Path | None) -> dict[Path, bytes]:
    """Read `starts` and all that they import from `package` or, without one, from `root`."""
    sources: dict[Path, bytes] = {}
    unread = list(starts)
    while unread:
        if (file := unread.pop()) in sources or file.suffix != ".py" or not file.is_file():
            continue
        sources[file] = file.read_bytes()
        for parts in _list_imports(sources[file], file.relative_to(root).parent.parts):
            if parts and (package is None or package.name == parts[0]):
                base = root.joinpath(*parts)
                unread += [base.with_suffix(".py"), base / "__init__.py"]
    return sources


@cache
def _list_imports(source: bytes, package: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Return every dotted name that may be a module which `source` imports."""
    names: list[tuple[str, ...]] = []
    for node in ast.walk(_parse_source(source)):
        if isinstance(node, ast.Import):
            names += [tuple(alias.name.split(".")) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else ()
            base += tuple(node.module.split(".")) if node.module else ()
            names += [base, *((*base, alias.name) for alias in node.names)]
    return names


def _parse_source(source: bytes) -> ast.AST:
    try:
        return ast.parse(source)
    except SyntaxError, ValueError:  # It fails only a trial that imports it.
        return ast.Constant(source)


def _compute_digest(sources: Iterable[bytes]) -> str:
    normalized = sorted(ast.unparse(_parse_source(source)) for source in sources)
    return hashlib.sha256(repr(normalized).encode()).hexdigest()


def _scan_sources(directory: Path) -> dict[Path, bytes]:
    """Read the Python files nearest to `directory`, which a trial may import by a computed name."""
    sources, size = {}, 0
    for _, entry in zip(range(_MAX_SCANNED_ENTRIES), _walk_breadth_first(directory), strict=False):
        with suppress(OSError):
            if entry.name.endswith(".py") and (size := size + entry.stat().st_size):
                if size > _MAX_SCANNED_BYTES:
                    break
                sources[Path(entry)] = Path(entry).read_bytes()
    return sources


def _walk_breadth_first(directory: Path) -> Iterator[os.DirEntry[str]]:
    queue = deque([directory])
    while queue:
        with suppress(OSError), os.scandir(queue.popleft()) as entries:
            for entry in entries:
                yield entry
                is_directory = entry.is_dir(follow_symlinks=False)
                if is_directory and not entry.name.startswith(_SKIPPED_DIRECTORIES):
                    queue.append(Path(entry))


def _find_module_files(names: Iterable[str]) -> dict[str, Path]:
    """Return the source files of those modules that are neither installed nor Parfocal's."""
    files = {}
    for name in sorted(names):
        file = str(getattr(sys.modules.get(name), "__dict__", {}).get("__file__"))
        is_source = file.endswith(".py") and Path(file).is_file()
        if is_source and not _is_installed(file) and name.partition(".")[0] != "parfocal":
            files[name] = Path(file)
    return files


def _is_installed(file: Path | str) -> bool:
    return str(file).startswith(_get_library_directory()) or "-packages/" in str(file)


@cache
def _get_library_directory() -> str:
    return sysconfig.get_path("stdlib")
