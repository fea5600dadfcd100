"""Storing one file's clean rows as a part of a table."""

from pathlib import Path

import polars as pl
import pyarrow as pa

from wayfolk.errors import InputError
from wayfolk.storage.stored import write_parts
from wayfolk.storage.tables import ROW_GROUP
from wayfolk.tasks.desensitize.rows import RowReader
from wayfolk.tasks.ingest.plan import Request


def stamp_file(path: Path) -> list[int]:
    """What changes when a file is written to or replaced."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def refuse_changed_file(request: Request, stamp: list[int]) -> None:
    """Stop if the file is no longer the one that was planned."""
    if stamp and (not request.path.exists() or stamp_file(request.path) != stamp):
        raise InputError(
            f"{request.file_name}: the file changed while it was read. "
            "Run again once it is complete."
        )


def write_rows(folder: Path, reader: RowReader) -> None:
    """Write the rows batch by batch, and the tally as `facts`."""
    for number, rows in enumerate(reader):
        path = folder / f"rows-{number:05}.parquet"
        rows.write_parquet(path, compression="lz4", row_group_size=ROW_GROUP)
    pa.default_memory_pool().release_unused()  # no later step takes memory from Arrow's pool
    write_parts(folder, {"facts": reader.tally.as_facts()})
    if reader.tally.variants:
        write_parts(folder, {"variants": pl.concat(reader.tally.variants).unique()})
