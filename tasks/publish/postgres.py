"""Writing scores into a PostgreSQL table."""

import hashlib
import io
from collections import Counter
from datetime import date
from itertools import product
from typing import TYPE_CHECKING

import polars as pl

from wayfolk.jobs.database import ScoreTable
from wayfolk.tasks.ingest.database import transaction

if TYPE_CHECKING:
    from psycopg import Cursor, sql

BATCH_ROWS = 100_000
MAX_NAME_BYTES = 63  # PostgreSQL cuts a longer name


def write_scores(destination: ScoreTable, scores: pl.LazyFrame, as_of: date) -> None:
    """Replace our rows of one date, in one transaction: a reader sees the old or the new."""
    with transaction(destination) as cursor:
        from psycopg.sql import SQL, Identifier

        cursor.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [destination.table.lower()])
        table = _find_table(cursor, destination.table)
        names = SQL(", ").join(
            map(Identifier, _fit_columns(cursor, table, scores.collect_schema()))
        )
        # With no parameters, a % in the table's name is no placeholder.
        ours = SQL("DELETE FROM {} WHERE as_of = {} AND model_version::text ~ '^v[0-9]+$'")
        cursor.execute(ours.format(table, as_of.isoformat()))
        with cursor.copy(SQL("COPY {} ({}) FROM STDIN (FORMAT csv)").format(table, names)) as copy:
            for rows in scores.collect_batches(chunk_size=BATCH_ROWS):
                rows.write_csv(text := io.BytesIO(), include_header=False)
                copy.write(text.getvalue())


def _find_table(cursor: "Cursor", name: str) -> "sql.Identifier":
    """The table as spelt, or else as SQL folds a name with no quotes. If absent, it is made."""
    from psycopg.sql import SQL, Identifier

    def exists(function: str, *parts: str) -> bool:
        asked = cursor.execute(
            SQL("SELECT {}(%s)").format(SQL(function)), [Identifier(*parts).as_string()]
        )
        return asked.fetchone() != (None,)

    spellings = list(product(*((part, part.lower()) for part in name.split("."))))
    for parts in spellings:
        if exists("to_regclass", *parts):
            return Identifier(*parts)
    placed = (parts for parts in spellings if parts[1:] and exists("to_regnamespace", parts[0]))
    table = Identifier(*next(placed, spellings[0]))
    cursor.execute(SQL("CREATE TABLE {} ()").format(table))
    return table


def _fit_columns(cursor: "Cursor", table: "sql.Identifier", schema: pl.Schema) -> list[str]:
    """The table's name for each column. One that has them all needs no right to alter it."""
    from psycopg.sql import SQL, Identifier

    held = cursor.execute(SQL("SELECT * FROM {} LIMIT 0").format(table)).description or ()
    known, ours = {column.name for column in held}, _shorten(schema.names())
    folded = known - set(ours)
    names = [
        name.lower() if name not in known and name.lower() in folded else name for name in ours
    ]
    for name, dtype in zip(names, schema.dtypes(), strict=True):
        if name not in known:
            column = SQL("{} {}").format(Identifier(name), SQL(_name_type(dtype)))
            cursor.execute(SQL("ALTER TABLE {} ADD COLUMN {}").format(table, column))
    return names


def _shorten(names: list[str]) -> list[str]:
    """Names as PostgreSQL would cut them. Those that would then be alike end in a hash."""

    def cut(name: str, ending: str = "") -> str:
        return name.encode()[: MAX_NAME_BYTES - len(ending)].decode(errors="ignore") + ending

    counts = Counter(map(cut, names))
    return [
        cut(name, "_" + hashlib.sha256(name.encode()).hexdigest()[:8])
        if counts[cut(name)] > 1 and cut(name) != name
        else cut(name)
        for name in names
    ]


def _name_type(dtype: pl.DataType) -> str:
    if dtype.is_numeric():
        return "bigint" if dtype.is_integer() else "double precision"
    named = {pl.Boolean: "boolean", pl.Date: "date", pl.Datetime: "timestamptz"}
    return named.get(dtype.base_type(), "text")
