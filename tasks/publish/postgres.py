"""Writing scores into a PostgreSQL table."""

import io
from datetime import date
from typing import TYPE_CHECKING

import polars as pl

from wayfolk.jobs.database import ScoreTable
from wayfolk.tasks.ingest.database import transaction

if TYPE_CHECKING:
    from psycopg import Cursor, sql

BATCH_ROWS = 100_000


def write_scores(destination: ScoreTable, scores: pl.LazyFrame, as_of: date) -> None:
    """Replace our rows of one date, in one transaction: a reader sees the old or the new."""
    with transaction(destination) as cursor:
        from psycopg.sql import SQL, Identifier

        table, schema = Identifier(*destination.table.split(".")), scores.collect_schema()
        cursor.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [destination.table])
        _fit_table(cursor, table, schema)
        ours = SQL("DELETE FROM {} WHERE as_of = %s AND model_version::text ~ '^v[0-9]+$'")
        cursor.execute(ours.format(table), [as_of])
        names = SQL(", ").join(map(Identifier, schema))
        with cursor.copy(SQL("COPY {} ({}) FROM STDIN (FORMAT csv)").format(table, names)) as copy:
            for rows in scores.collect_batches(chunk_size=BATCH_ROWS):
                rows.write_csv(text := io.BytesIO(), include_header=False)
                copy.write(text.getvalue())


def _fit_table(cursor: "Cursor", table: "sql.Identifier", schema: pl.Schema) -> None:
    """Make the table or its missing columns. One that has them all needs no right to alter it."""
    from psycopg.sql import SQL, Identifier

    if cursor.execute("SELECT to_regclass(%s)", [table.as_string()]).fetchone() == (None,):
        cursor.execute(SQL("CREATE TABLE {} ()").format(table))
    held = cursor.execute(SQL("SELECT * FROM {} LIMIT 0").format(table)).description or ()
    known = {column.name for column in held}
    for name in [name for name in schema if name not in known]:
        column = SQL("{} {}").format(Identifier(name), SQL(_name_type(schema[name])))
        cursor.execute(SQL("ALTER TABLE {} ADD COLUMN {}").format(table, column))


def _name_type(dtype: pl.DataType) -> str:
    if dtype.is_numeric():
        return "bigint" if dtype.is_integer() else "double precision"
    named = {pl.Boolean: "boolean", pl.Date: "date", pl.Datetime: "timestamptz"}
    return named.get(dtype.base_type(), "text")
