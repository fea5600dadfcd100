"""A database of its own for each test, on the PostgreSQL that `.ci/postgres` starts."""

import os
import uuid

import pytest


@pytest.fixture
def database(monkeypatch):
    """A connection to a new database, whose password is in the environment."""
    if not (url := os.environ.get("WAYFOLK_TEST_POSTGRES")):
        pytest.skip("WAYFOLK_TEST_POSTGRES names no server: see .ci/postgres")
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
        monkeypatch.setenv("PGPASSWORD", server.info.password)
        with psycopg.connect(url, dbname=name, autocommit=True) as connection:
            yield connection
        server.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def database_url(database):
    """The database's URL, without the password."""
    held = database.info
    return f"postgresql://{held.user}@{held.host}:{held.port}/{held.dbname}"
