"""The cells of a text, Excel or Parquet file, in batches, before they are given any meaning."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from wayfolk.errors import InputError
from wayfolk.jobs.database import Query
from wayfolk.tasks.ingest.database import read_query
from wayfolk.tasks.ingest.formats import MAX_LINE_BYTES, FileFormat, count_lines, open_text
from wayfolk.tasks.ingest.sources import Request

BATCH_CELLS = 8_000_000
TOP_ROWS = 200  # the header is looked for among these

Rows = list[list[str]]
Ragged = dict[int, bool]  # the lines that were passed over, and whether each held anything


@dataclass(frozen=True)
class Layout:
    """Where the table lies in a file."""

    format: FileFormat
    header: tuple[str, ...] = ()  # empty where the file has none
    width: int = 0
    skip_rows: int = 0  # titles and the header
    separator: str = ","
    sheet: str | None = None
    query: Query | None = None

    def name_column(self, position: int) -> str:
        """The header at a position from 0, or `column_1` and so on where there is none."""
        return (self.header and self.header[position]) or f"column_{position + 1}"

    def position_of(self, name: str) -> int:
        return next(k for k in range(self.width) if self.name_column(k) == name)


@dataclass
class Batch:
    """Some rows of the wanted columns."""

    columns: dict[int, pa.ChunkedArray]  # by position from 0
    lines: np.ndarray  # each row's number in the file, from 1, as a spreadsheet counts
    ragged_lines: list[int] = field(default_factory=list)  # rows with too few or too many fields
    blank_lines: int = 0  # passed over, as holding nothing or as a comment


def read_text_top(path: Path, file_format: FileFormat, separator: str | None) -> tuple[str, Rows]:
    """A text file's separator and first rows."""
    import clevercsv

    with open_text(path) as file, _explained(path, file_format):
        lines = list(islice(io.TextIOWrapper(file, file_format.encoding), TOP_ROWS))
    if not separator:
        sample = "".join(line[:2000].rstrip("\n") + "\n" for line in lines[:40] if line.strip())
        sample = sample.replace("\0", "")
        dialect = clevercsv.Detector().detect(sample, delimiters=list(",;\t|")) if sample else None
        separator = (dialect and dialect.delimiter) or ","
    csv.field_size_limit(2 * MAX_LINE_BYTES)
    rows = list(csv.reader(lines, delimiter=separator))
    return separator, rows


def read_sheet_tops(path: Path, file_format: FileFormat) -> dict[str, Rows]:
    """The first rows of each sheet of a workbook."""
    import fastexcel

    with _explained(path, file_format):
        names = fastexcel.read_excel(path).sheet_names
        sheets = {name: _read_sheet(path, name, TOP_ROWS) for name in names}
    return {
        name: [[cell or "" for cell in row.values()] for row in sheet.to_pylist()]
        for name, sheet in sheets.items()
    }


def read_parquet_header(path: Path, file_format: FileFormat) -> list[str]:
    """The names of a Parquet file's columns."""
    import pyarrow.parquet

    with _explained(path, file_format):
        return pyarrow.parquet.read_schema(path).names


def read_batches(
    request: Request, layout: Layout, positions: list[int], cells: int = BATCH_CELLS
) -> Iterator[Batch]:
    """Stream the columns at `positions`, about `cells` cells at a time."""
    path = request.path
    ragged: Ragged = {}
    first = layout.skip_rows + 1
    with _explained(path, layout.format):
        if layout.query:
            pieces = read_query(layout.query, positions)
        else:
            pieces = _READERS[layout.format.kind](path, layout, positions, ragged)
        for table in _gather(pieces, max(1, cells // max(len(positions), 4))):
            lines = np.arange(first, first + len(table) + len(ragged), dtype=np.int64)
            lines = np.setdiff1d(lines, list(ragged))[: len(table)] if ragged else lines
            passed = {line: ragged.pop(line) for line in list(ragged) if line < lines[-1]}
            first = int(lines[-1]) + 1
            yield _as_batch(dict(zip(positions, table.columns, strict=True)), lines, passed)
    if layout.format.quotes % 2 and first + len(ragged) <= count_lines(path):
        raise InputError(
            f'{path.name}: a quote (") is opened and never closed, so rows run together. '
            "Export the file again, or close the quote."
        )
    if ragged:
        empty = pa.chunked_array([], pa.string())
        yield _as_batch(dict.fromkeys(positions, empty), np.empty(0, np.int64), ragged)


def _as_batch(columns: dict[int, pa.ChunkedArray], lines: np.ndarray, passed: Ragged) -> Batch:
    ragged_lines = [line for line in passed if passed[line]]
    return Batch(columns, lines, ragged_lines, len(passed) - len(ragged_lines))


def _gather(pieces: Iterator[pa.RecordBatch], rows: int) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    for piece in pieces:
        held.append(piece)
        if sum(map(len, held)) >= rows:
            yield pa.Table.from_batches(held)
            held = []
    if any(map(len, held)):
        yield pa.Table.from_batches(held)


def _text_pieces(
    path: Path, layout: Layout, positions: list[int], ragged: Ragged
) -> Iterator[pa.RecordBatch]:
    def note_ragged(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number] = bool(row.text.replace(layout.separator, "").strip(' \t"\x1a'))
        return "skip"

    wanted = [str(position) for position in positions]
    encoding = layout.format.encoding.lower().removesuffix("-sig")  # Arrow skips the mark itself
    with open_text(path) as file:
        yield from pyarrow.csv.open_csv(
            file,
            pyarrow.csv.ReadOptions(
                column_names=[str(position) for position in range(layout.width)],
                skip_rows_after_names=layout.skip_rows,
                encoding=encoding,
                block_size=MAX_LINE_BYTES,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=layout.format.quotes > 0,
                ignore_empty_lines=False,
                invalid_row_handler=note_ragged,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted
            ),
        )


def _excel_pieces(
    path: Path, layout: Layout, positions: list[int], ragged: Ragged
) -> Iterator[pa.RecordBatch]:
    yield _read_sheet(path, layout.sheet, None).slice(layout.skip_rows).select(positions)


def _parquet_pieces(
    path: Path, layout: Layout, positions: list[int], ragged: Ragged
) -> Iterator[pa.RecordBatch]:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path, pre_buffer=False) as file:
        names = [file.schema_arrow.names[position] for position in positions]
        yield from file.iter_batches(columns=names)


_READERS = {"text": _text_pieces, "excel": _excel_pieces, "parquet": _parquet_pieces}


def _read_sheet(path: Path, name: str | None, rows: int | None) -> pa.RecordBatch:
    import fastexcel

    sheet = fastexcel.read_excel(path).load_sheet(
        name or 0, header_row=None, skip_rows=0, n_rows=rows, dtypes="string"
    )
    return sheet.to_arrow()


@contextmanager
def _explained(path: Path, file_format: FileFormat) -> Iterator[None]:
    import fastexcel

    try:
        yield
    except (UnicodeError, pa.ArrowInvalid, fastexcel.FastExcelError) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            cause = f"part of it is not {file_format.encoding} text. Name its `encoding` in the job"
        elif "straddl" in str(error):
            cause = f"a row is over {MAX_LINE_BYTES >> 20} MB, or a quote is never closed. Mend it"
        else:
            cause = "it is cut short, damaged or locked with a password. Export it again"
        raise InputError(f"{path.name}: {cause}.") from None
