"""Imports a trainable's module as a script would: under its own name, with its directory first."""

import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

_SHIPPED_PACKAGE = "trainables"


@contextmanager
def use_script_environment(trainable_name: str, directory: Path) -> Iterator[None]:
    """Give `sys.path` and `sys.argv` the values that they have when the module is a script.

    The modules imported from its directory are forgotten afterwards, so that they hide no
    installed package from Parfocal, and another search imports its own.
    """
    source = trainable_name.rpartition(":")[0]
    root = (directory / source).parent.resolve() if source.endswith(".py") else directory
    hidden = _hide_shipped_package(root)
    earlier_modules, earlier_arguments = set(sys.modules), sys.argv
    sys.argv = [str(directory / source)]
    sys.path.insert(0, str(root))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.argv = earlier_arguments
        with suppress(ValueError):
            sys.path.remove(str(root))
        new_modules = sys.modules.keys() - earlier_modules
        own_names = {name for name in new_modules if _is_top_level_module_of(root, name)}
        for name in new_modules:
            if name.partition(".")[0] in own_names:
                del sys.modules[name]
        sys.modules.update(hidden)


def get_module_aliases(trainable_name: str, directory: Path) -> dict[str, str]:
    """Return the trainable's file by the name that it gets if its own name is not available."""
    source = trainable_name.rpartition(":")[0]
    file = (directory / source).resolve()
    return {_get_alias(file): str(file)} if source.endswith(".py") else {}


def import_source(source: str, directory: Path) -> ModuleType:
    """Import `file.py` or `package.module`, inside `use_script_environment`."""
    if not source.endswith(".py"):
        return importlib.import_module(source)
    file = (directory / source).parent.resolve() / Path(source).name
    name = file.stem
    is_taken = name in sys.modules or name in sys.stdlib_module_names
    if not (is_taken or "." in name or (file.parent / name / "__init__.py").exists()):
        return importlib.import_module(name)
    alias = _get_alias(file.resolve())
    sys.modules.pop(alias, None)
    # A worker's import hook finds the alias, in the snapshot of the source.
    spec = importlib.util.find_spec(alias) or importlib.util.spec_from_file_location(alias, file)
    assert spec and spec.loader
    module = sys.modules[alias] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _get_alias(file: Path) -> str:
    return f"_trainable_{file.stem.replace('.', '_')}"


def _hide_shipped_package(root: Path) -> dict[str, ModuleType]:
    """Remove and return Parfocal's imported `trainables`, if `root` has a module of that name."""
    spec = PathFinder.find_spec(_SHIPPED_PACKAGE, [str(root)])
    imported_file = getattr(sys.modules.get(_SHIPPED_PACKAGE), "__file__", None)
    if not (spec and spec.origin) or spec.origin == imported_file:
        return {}
    names = [name for name in sys.modules if name.partition(".")[0] == _SHIPPED_PACKAGE]
    return {name: sys.modules.pop(name) for name in names}


def _is_top_level_module_of(root: Path, name: str) -> bool:
    spec = getattr(sys.modules[name], "__dict__", {}).get("__spec__")
    if "." in name or spec is None:
        return False
    locations = [spec.origin, *(spec.submodule_search_locations or ())]
    return str(root / f"{name}.py") in locations or str(root / name) in locations
