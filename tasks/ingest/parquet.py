"""A Parquet file's columns."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pyarrow as pa

from wayfolk.errors import InputError
from wayfolk.storage.masking import mask_ids
from wayfolk.tasks.ingest.leaves import Leaf, list_leaves, read_leaf
from wayfolk.tasks.ingest.sources import Request

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile


def describe_parquet(request: Request) -> tuple[list[Leaf], int]:
    """The file's columns and its number of rows."""
    with _open(request) as file:
        return list_leaves(file.schema_arrow), file.metadata.num_rows


def read_parquet(request: Request, positions: list[int]) -> Iterator[pa.RecordBatch]:
    """The columns at `positions`. One that is not readable comes as a hash of each cell."""
    with _open(request) as file:
        leaves = list_leaves(file.schema_arrow)
        wanted = [leaves[position] for position in positions]
        for leaf in wanted:
            if file.schema_arrow.names.count(leaf.names[0]) > 1:
                raise InputError(
                    f"{request.file_name}: two columns are called '{mask_ids(leaf.names[0])}'. "
                    "Rename one of them."
                )
        in_utc = {column.path for column in file.schema if column.physical_type == "INT96"}
        for batch in file.iter_batches(columns=[leaf.header for leaf in wanted]):
            columns = [read_leaf(batch, leaf, leaf.header in in_utc) for leaf in wanted]
            yield pa.record_batch(columns, names=list(map(str, positions)))


@contextmanager
def _open(request: Request) -> Iterator["ParquetFile"]:
    from pyarrow.parquet import ParquetFile

    # In nanoseconds, Spark's 0001-01-01 and 9999-12-31 would wrap around to other years.
    with (
        request.open() as file,
        ParquetFile(
            file if request.listed else request.path,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
        ) as parquet,
    ):
        yield parquet
