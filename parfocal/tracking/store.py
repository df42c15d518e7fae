"""Which MLflow store is in use, and the environment in which it is reached."""

import os
import re
import shlex
from contextlib import AbstractContextManager
from pathlib import Path
from urllib.parse import quote, unquote

from parfocal.environment import override_environment
from parfocal.errors import InputError
from parfocal.redaction import redact_text

_SQLITE = "sqlite:///"
_DEFAULT = f"{_SQLITE}mlflow.db"


def resolve(given: str | None) -> str:
    """The store's URI. That of an SQLite file is absolute, with its special characters encoded."""
    uri = given or os.environ.get("MLFLOW_TRACKING_URI") or _DEFAULT
    if uri.startswith(_SQLITE):
        text, query = _split_query(uri.removeprefix(_SQLITE))
        # Users type plain paths, and copy the encoded ones that Parfocal prints.
        literal, decoded = (Path(path).expanduser().absolute() for path in (text, unquote(text)))
        is_encoded = decoded.exists() or (decoded.parent.exists() and not literal.parent.exists())
        return (
            format_sqlite_uri(decoded if is_encoded and not literal.exists() else literal) + query
        )
    if uri.startswith("file:") or not ("://" in uri or uri == "databricks"):
        raise InputError(
            f"{redact_text(uri)} is no MLflow store. Give --tracking a database, as "
            f"{_DEFAULT}, or a server, as http://host:5000."
        )
    return uri


def format_sqlite_uri(file: Path) -> str:
    return _SQLITE + re.sub("[%?#]", lambda match: quote(match[0]), str(file))


def sqlite_file(uri: str) -> Path | None:
    """`uri` is one that `resolve` has returned."""
    if not uri.startswith(_SQLITE):
        return None
    return Path(unquote(_split_query(uri.removeprefix(_SQLITE))[0]))


def use_store(uri: str) -> AbstractContextManager[None]:
    """Direct to this store the MLflow calls that a trainable makes as it is imported."""
    return override_environment({"MLFLOW_TRACKING_URI": uri})


def environment(uri: str) -> dict[str, str]:
    """For a process that uses the store. Unlike its arguments, this is hidden from other users."""
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_LOGGING_LEVEL": "ERROR"}
    return os.environ | quiet | {"MLFLOW_TRACKING_URI": uri}


def ui_command(uri: str) -> str:
    if uri == resolve(None):
        return "parfocal ui"
    return f"parfocal ui --tracking {shlex.quote(redact_text(uri))}"


def _split_query(text: str) -> tuple[str, str]:
    """Split off options such as `?timeout=30`. Any other question mark belongs to the path."""
    query = re.search(r"\?\w+=[^/?]*$", text)
    return (text[: query.start()], query[0]) if query else (text, "")
