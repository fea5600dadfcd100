"""A file's raw cells, as the lower half of the reader gives them."""

from dataclasses import dataclass
from datetime import date

from wayfolk.jobs.inputs import Input
from wayfolk.schemas import PERSON, Schema, optional
from wayfolk.tasks.ingest.header import find_layout
from wayfolk.tasks.ingest.reader import Layout, read_batches
from wayfolk.tasks.ingest.sources import Request, find_sources

LOG = Schema({"person_id": PERSON, "time": optional("time")}, is_log=True)


@dataclass
class Cells:
    layout: Layout
    rows: list[tuple]
    ragged_lines: list[int]
    blank_lines: int


def request_files(path, schema=LOG, day=date.max, **source):
    sources = find_sources("log", Input(path=path, **source), day, schema.is_log)
    return [Request("log", file.path, one, schema, listed=file.listed) for file, one in sources]


def read_cells(request, cells=1000):
    """Every column of a file, once it is sure that its lines add up."""
    layout = find_layout(request)
    batches = list(read_batches(request, layout, list(range(layout.width)), cells))
    columns = ([column.to_pylist() for column in batch.columns.values()] for batch in batches)
    read = Cells(
        layout,
        [row for batch in columns for row in zip(*batch, strict=True)],
        [line for batch in batches for line in batch.ragged_lines],
        sum(batch.blank_lines for batch in batches),
    )
    counted = layout.skip_rows + len(read.rows) + len(read.ragged_lines) + read.blank_lines
    assert counted == layout.format.rows
    return read


def read_content(folder, content, schema=LOG, **source):
    path = folder / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_cells(*request_files(path, schema, **source))
