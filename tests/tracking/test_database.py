import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from mlflow import MlflowClient

from parfocal.tracking import database, store


@pytest.fixture(scope="module")
def statements(tmp_path_factory):
    return database.prepare_schema(tmp_path_factory.mktemp("schema") / "mlflow.db")


def list_experiments(file):
    return {e.name for e in MlflowClient(store.format_sqlite_uri(file)).search_experiments()}


def test_interrupted_creation_leaves_no_table(tmp_path, statements):
    file = tmp_path / "mlflow.db"
    with pytest.raises(sqlite3.OperationalError):
        database.apply_schema(file, [*statements[: len(statements) // 2], "INTERRUPTED"])
    assert file.stat().st_size == 0


def test_partly_migrated_store_is_rebuilt(tmp_path, statements):
    file = tmp_path / "mlflow.db"
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(
            "CREATE TABLE experiments (name); CREATE TABLE _alembic_tmp_runs (id);"
            "CREATE TABLE alembic_version (version_num); INSERT INTO alembic_version VALUES ('a');"
        )
    database.apply_schema(file, statements)
    assert list_experiments(file) == {"Default"}


def test_concurrent_and_late_creation_keep_data(tmp_path, statements):
    file = tmp_path / "mlflow.db"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: database.apply_schema(file, statements), range(4)))
    MlflowClient(store.format_sqlite_uri(file)).create_experiment("mine")
    database.apply_schema(file, statements)
    assert database.prepare_schema(file) == []
    assert list_experiments(file) == {"Default", "mine"}


@pytest.mark.parametrize("name", ["My%20Project", "why? été #1", "100%", "a?b=c"])
def test_store_is_in_directory_with_special_characters(tmp_path, monkeypatch, statements, name):
    (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / name)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    uri, file = store.resolve(None), Path("mlflow.db").resolve()
    assert store.resolve(uri) == store.resolve(f"sqlite:///{file}") == uri
    assert store.sqlite_file(uri) == file
    database.apply_schema(file, statements)
    MlflowClient(uri).create_experiment("mine")
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [file]
