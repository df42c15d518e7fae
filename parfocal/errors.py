"""The errors that users are meant to read. Commands print them with no traceback."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from parfocal.redaction import redact_text


class InputError(ValueError):
    """Something given was refused, and nothing was changed. A command exits with 2."""


class Failure(RuntimeError):
    """A search or a fit was begun and did not succeed. A command exits with 1."""


class NodeError(Failure):
    """A fault of a machine or a service. It stops the search, and fails no trial."""


class StorageError(NodeError):
    """The output folder or an input cannot be reached."""


@contextmanager
def blame(where: str) -> Iterator[None]:
    """Put before an InputError where its cause lies."""
    try:
        yield
    except InputError as error:
        raise InputError(redact_text(f"{where} {error}")) from error.__cause__


@contextmanager
def as_input_error() -> Iterator[None]:
    """Trainables know nothing of the platform, and refuse input with built-in errors."""
    try:
        yield
    except (ValueError, OSError) as error:
        raise InputError(str(error)) from None


def describe(error: BaseException) -> str:
    """An exception on one line."""
    return " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")


def suggest(word: str, known: Iterable[str]) -> str:
    """The sentence that follows "`word` is unknown"."""
    names = {name.lower(): name for name in known}
    if close := difflib.get_close_matches(word.lower(), names, n=1):
        return f"Did you mean {names[close[0]]}?"
    return f"Choose from {', '.join(names.values())}." if names else "There are none."
