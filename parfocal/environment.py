"""Temporary changes to the environment variables of this process."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


@contextmanager
def override_environment(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Set `variables`, or unset those that are None. Only these are restored afterwards."""
    earlier = {name: os.environ.get(name) for name in variables}
    _apply_variables(variables)
    try:
        yield
    finally:
        _apply_variables(earlier)


def _apply_variables(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
