"""A query's rows, streamed from PostgreSQL. They pass through memory alone."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.csv

from wayfolk.errors import InputError, PassingError, WayfolkError
from wayfolk.jobs.database import Database, Query

if TYPE_CHECKING:
    import psycopg

PIECE_CELLS = 500_000
_REFUSALS = ("authentication failed", "no password", "does not exist", "pg_hba.conf", "denied")


@contextmanager
def transaction(
    database: Database, read_only: bool = False, timezone: str | None = None
) -> Iterator["psycopg.Cursor"]:
    """A cursor whose work is committed if the block succeeds, and undone if it does not."""
    try:
        import psycopg
    except ImportError:
        raise InputError("PostgreSQL needs a driver:  pip install 'wayfolk[postgres]'") from None
    try:
        with psycopg.connect(database.url, connect_timeout=20, client_encoding="utf8") as link:
            link.read_only = read_only
            link.execute("SET LOCAL DateStyle = ISO")
            if timezone:  # so that a day in the query ends at the job's midnight
                link.execute("SELECT set_config('TimeZone', %s, true)", [timezone])
            yield link.cursor()
    except psycopg.Error as error:
        raise _explain(error, database.url) from None


def describe_query(source: Query, timezone: str | None = None) -> tuple[tuple[str, ...], str]:
    """The result's header, and a fingerprint that does not depend on the order of its rows."""
    with transaction(source, read_only=True, timezone=timezone) as cursor:
        cursor.execute(f"SELECT * FROM {_enclosed(source)} LIMIT 0".encode())
        header = tuple(column.name for column in cursor.description or ())
        sums = "count(*), sum(hashtextextended(ROW(wayfolk_rows.*)::text, 0))"
        cursor.execute(f"SELECT {sums} FROM {_enclosed(source)}".encode())
        return header, "-".join(map(str, cursor.fetchone() or ()))


def read_query(
    source: Query, positions: list[int], timezone: str | None
) -> Iterator[pa.RecordBatch]:
    """The columns at `positions`, as text."""
    names = ", ".join(f"wayfolk_{position}" for position in range(max(positions) + 1))
    wanted = [f"wayfolk_{position}" for position in positions]
    select = f"SELECT {', '.join(wanted)} FROM {_enclosed(source)} ({names})"
    with (
        transaction(source, read_only=True, timezone=timezone) as cursor,
        cursor.copy(f"COPY ({select}) TO STDOUT (FORMAT csv)".encode()) as copy,
    ):
        rows = iter(copy)  # PostgreSQL sends one whole row a message
        while piece := b"".join(islice(rows, PIECE_CELLS // len(wanted))):
            yield from pyarrow.csv.read_csv(
                io.BytesIO(piece),
                pyarrow.csv.ReadOptions(column_names=wanted, block_size=len(piece) + 1),
                pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(wanted, pa.string())),
            ).to_batches()


def _enclosed(source: Query) -> str:
    return f"({source.query.strip().rstrip(';')}\n) AS wayfolk_rows"


def _explain(error: "psycopg.Error", url: str) -> WayfolkError:
    """PostgreSQL's own words where they are about names and rights; others may quote a cell."""
    import psycopg

    state = error.sqlstate or ""
    if isinstance(error, psycopg.errors.QueryCanceled):
        return InputError(
            f"{url}: the server stopped the statement, at its statement_timeout or by request. "
            "Make the `query` cheaper, or raise the limit: PGOPTIONS='-c statement_timeout=30min'."
        )
    is_past_limit = state.startswith(("54", "53400"))  # a second try would end alike
    if isinstance(error, psycopg.OperationalError) and not is_past_limit:
        if not state and any(refusal in str(error) for refusal in _REFUSALS):
            return InputError(
                f"{url}: the connection was refused: {str(error).splitlines()[0]}. "
                "Check the `url` in the job, and the password in PGPASSWORD."
            )
        return PassingError(f"{url} did not answer ({type(error).__name__}). Check that it is up.")
    is_about_names = state[:2] in ("42", "25", "3F")
    cause = error.diag.message_primary if is_about_names else type(error).__name__
    return InputError(f"{url}: {cause}. Check the job's `url`, and its `query` or `table`.")
