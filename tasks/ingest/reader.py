"""The cells of a file, a query or a frame, in batches, before they are given any meaning."""

import atexit
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv

from wayfolk.errors import InputError
from wayfolk.jobs.database import Query
from wayfolk.jobs.inputs import name_groups
from wayfolk.storage.masking import as_name, column_key, mask_ids
from wayfolk.storage.tally import RAGGED
from wayfolk.tasks.ingest.database import read_query
from wayfolk.tasks.ingest.formats import FileFormat, explained
from wayfolk.tasks.ingest.lines import MAX_LINE_BYTES, end_lines_alike, read_lines
from wayfolk.tasks.ingest.packing import open_text
from wayfolk.tasks.ingest.parquet import read_parquet
from wayfolk.tasks.ingest.sources import Request

BATCH_CELLS = 8_000_000
UNMATCHED = "the line does not match `pattern`"
COMMENT = r"^\s*#(\D|$)"  # but #1042 is an order's number

Ragged = dict[int, bool]  # the lines that were passed over, and whether each held anything

# Arrow's own thread lets go of a file a moment after its last row, for which it needs the GIL.
# If Python has begun to shut down by then, the process aborts.
atexit.register(time.sleep, 0.05)


@dataclass(frozen=True)
class Layout:
    """Where the table lies in a file."""

    format: FileFormat
    header: tuple[str, ...] = ()  # empty where the file has none, and its path gives no column
    width: int = 0
    skip_rows: int = 0  # titles and the header
    separator: str = ","
    sheet: str | None = None
    query: Query | None = None
    pattern: str | None = None
    footer_rows: int = 0
    has_comments: bool = False  # a line that begins with # and fits no row is one
    path_columns: int = 0  # the last of the header, which come from the file's path
    unreadable: tuple[int, ...] = ()  # maps and lists of records, of which a batch has only hashes

    @property
    def own_width(self) -> int:
        """The number of columns that are in the file itself."""
        return self.width - self.path_columns

    @property
    def has_header(self) -> bool:
        """Whether the file itself names its columns."""
        return self.header[:1] not in ((), (_number_column(0),))

    @property
    def ragged_rule(self) -> str:
        """Why a batch's `ragged_lines` are rejected."""
        return UNMATCHED if self.pattern else RAGGED

    def name_column(self, position: int) -> str:
        """The header at a position from 0, or `column_1` and so on where there is none."""
        return as_name(self.header[position] if self.header else "") or _number_column(position)

    def find_keys(self) -> dict[str, list[int]]:
        """The positions of the columns, by what their headers are matched by."""
        return _index_keys(self.header, self.width)

    def position_of(self, name: str) -> int:
        return next(k for k in range(self.width) if self.name_column(k) == name)


@dataclass
class Batch:
    """Some rows of the wanted columns."""

    columns: dict[int, pa.ChunkedArray]  # by position from 0
    lines: np.ndarray  # each row's number in the file, from 1, as a spreadsheet counts
    ragged_lines: list[int] = field(default_factory=list)  # rows that do not part into the columns
    blank_lines: int = 0  # passed over, as holding nothing, a comment or a footer


def read_batches(
    request: Request, layout: Layout, positions: list[int], cells: int = BATCH_CELLS
) -> Iterator[Batch]:
    """Stream the columns at `positions`, about `cells` cells at a time."""
    if not layout.width:
        return
    own = [position for position in positions if position < layout.own_width] or [0]
    from_path = _read_path_columns(request, layout)
    rows = layout.format.rows or 0
    footer = range(rows - layout.footer_rows + 1, rows + 1)
    ragged: Ragged = {}
    first, count = layout.skip_rows + 1, layout.skip_rows

    def as_batch(table: pa.Table, lines: np.ndarray, passed: Ragged) -> Batch:
        kept = lines[lines < footer.start] if footer else lines
        read = dict(zip(own, table.slice(0, len(kept)).columns, strict=True))
        columns = {
            k: read[k] if k in read else pa.chunked_array([pa.repeat(from_path[k], len(kept))])
            for k in positions
        }
        ragged_lines = [line for line in passed if passed[line] and line not in footer]
        blank_lines = len(passed) - len(ragged_lines) + len(lines) - len(kept)
        return Batch(columns, kept, ragged_lines, blank_lines)

    with explained(request, layout.format.encoding):
        pieces = _read_pieces(request, layout, own, ragged)
        for table in _gather(pieces, max(1, cells // max(len(positions), 4))):
            lines = np.arange(first, first + len(table) + len(ragged), dtype=np.int64)
            lines = np.setdiff1d(lines, list(ragged))[: len(table)] if ragged else lines
            passed = {line: ragged.pop(line) for line in list(ragged) if line < lines[-1]}
            first, count = int(lines[-1]) + 1, count + len(lines) + len(passed)
            yield as_batch(table, lines, passed)
    if layout.format.kind == "text" and count + len(ragged) != rows:
        raise InputError(
            f"{request.file_name}: it has {rows:,} lines, and {count + len(ragged):,} rows were "
            'found in it. A stray quote (") makes rows run together, or the file changed while it '
            "was read. Export it again."
        )
    if ragged:
        empty = pa.table([pa.array([], pa.string())] * len(own), names=list(map(str, own)))
        yield as_batch(empty, np.empty(0, np.int64), ragged)


def read_sheets(request: Request, names: list[str] | None) -> dict[str, pa.Table]:
    """The named sheets of a workbook, or of all, as text."""
    import fastexcel

    with request.open() as file:
        book = fastexcel.read_excel(file.read() if request.listed else request.path)
    sheets = (
        book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        for name in names or book.sheet_names
    )
    return {sheet.name: pa.table(sheet.to_arrow()) for sheet in sheets}


@lru_cache(maxsize=256)
def _index_keys(header: tuple[str, ...], width: int) -> dict[str, list[int]]:
    layout, found = Layout(FileFormat("text", ""), header, width), dict[str, list[int]]()
    for position in range(width):
        found.setdefault(column_key(layout.name_column(position)), []).append(position)
    return found


def _number_column(position: int) -> str:
    return f"column_{position + 1}"


def _read_path_columns(request: Request, layout: Layout) -> dict[int, pa.Scalar]:
    values = {mask_ids(name): value for name, value in request.read_path_columns().items()}
    positions = range(layout.own_width, layout.width)
    return {k: pa.scalar(values[layout.header[k]], pa.string()) for k in positions}


def _gather(pieces: Iterator[pa.RecordBatch], rows: int) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    for piece in pieces:
        held.append(piece)
        if sum(map(len, held)) >= rows:
            yield pa.Table.from_batches(held)
            held = []
    if any(map(len, held)):
        yield pa.Table.from_batches(held)


def _read_pieces(
    request: Request, layout: Layout, positions: list[int], ragged: Ragged
) -> Iterator[pa.RecordBatch]:
    if layout.query:
        return read_query(layout.query, positions, request.timezone)
    if layout.format.kind == "frame":
        return request.frame.read(positions)
    if layout.pattern:
        return _match_lines(request, layout, layout.pattern, positions, ragged)
    if layout.format.kind == "parquet":
        return read_parquet(request, positions)
    if layout.sheet is not None:
        sheet = read_sheets(request, [layout.sheet])[layout.sheet]
        return iter(sheet.slice(layout.skip_rows).select(positions).to_batches())
    return _parse_text(request, layout, positions, ragged)


def _parse_text(
    request: Request, layout: Layout, positions: list[int], ragged: Ragged
) -> Iterator[pa.RecordBatch]:
    def note_ragged(row: pyarrow.csv.InvalidRow) -> str:
        is_blank = not row.text.replace(layout.separator, "").strip(' \t"\x1a')
        ragged[row.number] = not (is_blank or (layout.has_comments and row.text.startswith("#")))
        return "skip"

    wanted = [str(position) for position in positions]
    with open_text(request) as file:
        yield from pyarrow.csv.open_csv(
            file,
            pyarrow.csv.ReadOptions(
                column_names=[str(position) for position in range(layout.own_width)],
                skip_rows_after_names=layout.skip_rows,
                encoding=layout.format.encoding.removesuffix("-sig"),  # Arrow skips the mark itself
                block_size=MAX_LINE_BYTES,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=layout.format.has_open_quotes,
                ignore_empty_lines=False,
                invalid_row_handler=note_ragged,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted
            ),
        )


def _match_lines(
    request: Request, layout: Layout, pattern: str, positions: list[int], ragged: Ragged
) -> Iterator[pa.RecordBatch]:
    names, first = name_groups(pattern), 1
    for block in read_lines(request, layout.format.encoding):
        lines = pl.Series([end_lines_alike(block)[:-1].decode()]).str.split("\n").explode()
        is_blank = lines.str.contains(r"^[\s\x1a]*$")
        if not pattern.lstrip("^\\").startswith("#"):
            is_blank |= lines.str.contains(COMMENT)
        is_row = lines.str.contains(pattern) & ~is_blank
        passed = (~is_row).arg_true()
        ragged.update(zip(passed.cast(pl.Int64) + first, ~is_blank.gather(passed), strict=True))
        first += len(lines)
        groups = lines.filter(is_row).str.extract_groups(pattern).struct.unnest()
        yield from groups[[names[position] for position in positions]].to_arrow().to_batches()
