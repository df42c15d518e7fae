"""Finds a path that the user's modules still refer to after a trial."""

import gc
import sys
from collections import deque
from collections.abc import Collection
from pathlib import Path, PosixPath
from types import FunctionType, ModuleType
from typing import Any

_MAX_VISITED_OBJECTS = 100_000


def is_referenced(directory: Path, module_files: Collection[str]) -> bool:
    """Return whether `sys.path` or a global of these modules has a path in `directory`."""
    namespaces = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    own = {ns["__name__"]: ns for ns in namespaces if ns.get("__file__") in module_files}
    # Parfocal is among them in a checkout, and refers to the directory of the current task.
    own = {name: ns for name, ns in own.items() if name.partition(".")[0] != "parfocal"}
    queue: deque[Any] = deque([sys.path])
    queue += (value for ns in own.values() for name, value in ns.items() if name[:2] != "__")
    text, visited = str(directory), {id(namespace) for namespace in own.values()}
    while queue and len(visited) < _MAX_VISITED_OBJECTS:
        value = queue.popleft()
        value_type = type(value)
        if value_type in (str, PosixPath) and text in str(value):
            return True
        if id(value) in visited or issubclass(value_type, ModuleType):
            continue
        visited.add(id(value))
        if value_type is FunctionType:
            queue += [value.__defaults__, value.__kwdefaults__, value.__closure__]
        elif not issubclass(value_type, type) or value.__module__ in own:
            queue += gc.get_referents(value)
    return False
