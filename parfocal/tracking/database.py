"""Creates an SQLite store in one transaction.

MLflow creates one in dozens of migrations, and cannot open a store in which those were interrupted
or run by two processes at once.
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from mlflow import MlflowClient

from parfocal.tracking import store

_LOCK_TIMEOUT_SECONDS = 60


def prepare_schema(file: Path) -> list[str]:
    """Return the statements that create a store, or none if `file` has one. It writes nothing."""
    if file.exists():
        with closing(sqlite3.connect(file, timeout=_LOCK_TIMEOUT_SECONDS)) as database:
            if not _needs_schema(database):
                return []
    with tempfile.TemporaryDirectory(prefix="parfocal-") as directory:
        template = Path(directory, "mlflow.db")
        MlflowClient(store.format_sqlite_uri(template)).search_experiments()
        with closing(sqlite3.connect(template)) as database:
            location = (file.parent / "mlruns" / "0").as_uri()
            database.execute("UPDATE experiments SET artifact_location = ?", [location])
            return [s for s in database.iterdump() if s not in ("BEGIN TRANSACTION;", "COMMIT;")]


def apply_schema(file: Path, statements: list[str]) -> None:
    """Create the store, unless another process has done so in the meantime."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(file, timeout=_LOCK_TIMEOUT_SECONDS, autocommit=True)) as database:
        database.execute("BEGIN EXCLUSIVE")
        if _needs_schema(database):
            for table in _list_tables(database):
                database.execute(f"DROP TABLE {table}")
            for statement in statements:
                database.execute(statement)
        database.execute("COMMIT")


def _needs_schema(database: sqlite3.Connection) -> bool:
    """Return whether the database is empty, or has only the empty tables of an aborted creation."""
    tables = set(_list_tables(database)) - {'"alembic_version"'}
    if tables and '"experiments"' not in tables:
        return False
    return not any(database.execute(f"SELECT 1 FROM {t} LIMIT 1").fetchone() for t in tables)


def _list_tables(database: sqlite3.Connection) -> list[str]:
    """Return their names as quoted identifiers."""
    query = "SELECT printf('\"%w\"', name) FROM sqlite_master WHERE type = 'table'"
    return [name for (name,) in database.execute(f"{query} AND name NOT LIKE 'sqlite_%'")]
