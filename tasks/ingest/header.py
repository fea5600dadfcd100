"""Finding the table in a file."""

import csv
import hmac
from contextlib import nullcontext
from dataclasses import replace

import pyarrow as pa

from wayfolk.errors import InputError
from wayfolk.jobs.inputs import name_groups
from wayfolk.schemas import ID_LIST, fold_header
from wayfolk.storage.masking import column_key, mask_ids
from wayfolk.storage.workspace import read_key
from wayfolk.tasks.ingest import formats, quotes
from wayfolk.tasks.ingest.database import describe_query
from wayfolk.tasks.ingest.formats import END_ROWS, TOP_ROWS, FileFormat, Rows
from wayfolk.tasks.ingest.lines import MAX_LINE_BYTES
from wayfolk.tasks.ingest.parquet import describe_parquet
from wayfolk.tasks.ingest.reader import Layout, read_sheets
from wayfolk.tasks.ingest.sources import Request
from wayfolk.tasks.ingest.titles import MAX_COLUMNS, count_hits, list_wanted, locate_table

SEPARATORS = ",;\t|"
SAMPLE_LINES = 40


def find_layout(request: Request) -> Layout:
    """Find the sheet, separator and header row, and the columns that the path gives."""
    if query := request.source.postgres:
        header, fingerprint = describe_query(query, request.timezone)
        file_format = FileFormat("postgres", fingerprint)  # a live table has more rows at each pass
        return Layout(file_format, tuple(map(mask_ids, header)), len(header), query=query)
    with formats.explained(request) if request.source.path else nullcontext():
        kind = formats.find_kind(request) if request.source.path else "frame"
        if request.source.pattern and kind != "text":
            raise InputError(
                f"{request.file_name}: `pattern` is for lines of text, and this is {kind}. "
                f"Take it out of [inputs.{request.name}]."
            )
        layout = _LAY_OUT[kind](request)
    if layout.width > MAX_COLUMNS:
        raise InputError(
            f"{request.file_name}: it has {layout.width:,} columns, and the limit is "
            f"{MAX_COLUMNS:,}. Export fewer."
        )
    if not layout.width:
        return replace(layout, skip_rows=layout.format.rows or 0)
    return _add_path_columns(request, layout)


def _lay_out_frame(request: Request) -> Layout:
    frame = request.frame
    return Layout(
        FileFormat("frame", str(request.source.frame), rows=frame.rows),
        header=tuple(map(mask_ids, frame.headers)),
        width=len(frame.headers),
        unreadable=tuple(frame.unreadable),
    )


def _lay_out_parquet(request: Request) -> Layout:
    leaves, rows = describe_parquet(request)
    return Layout(
        FileFormat("parquet", formats.fingerprint_bytes(request), rows=rows),
        header=tuple(mask_ids(leaf.header) for leaf in leaves),
        width=len(leaves),
        unreadable=tuple(k for k, leaf in enumerate(leaves) if not leaf.is_readable),
    )


def _lay_out_sheet(request: Request) -> Layout:
    def as_rows(table: pa.Table) -> Rows:
        return [[cell or "" for cell in row.values()] for row in table.to_pylist()]

    sheets = read_sheets(request, None)
    tops = {name: as_rows(sheet[:TOP_ROWS]) for name, sheet in sheets.items()}
    name = _choose_sheet(request, tops)
    file_format = FileFormat("excel", formats.fingerprint_bytes(request), rows=len(sheets[name]))
    last_rows = as_rows(sheets[name][-END_ROWS:])
    return locate_table(request, Layout(file_format, sheet=name), tops[name], last_rows)


def _lay_out_text(request: Request) -> Layout:
    source = request.source
    file_format, first_lines, last_lines = formats.scan_text(request)
    if source.pattern:
        header = tuple(map(mask_ids, name_groups(source.pattern)))
        return Layout(file_format, header, len(header), pattern=source.pattern)
    csv.field_size_limit(TOP_ROWS * MAX_LINE_BYTES)
    separator = source.separator or _find_separator(first_lines)
    rows = list(csv.reader(first_lines, delimiter=separator))
    if request.schema == ID_LIST and not source.separator and _lists_revealed_ids(request, rows):
        separator, rows = "\t", list(csv.reader(first_lines, delimiter="\t"))
    if file_format.has_open_quotes:  # a line above a quote may be the inside of a cell
        quoted = [k for k, line in enumerate(last_lines) if '"' in line]
        last_lines = last_lines[max(quoted, default=-1) + 1 :]
    last_rows = list(csv.reader(last_lines, delimiter=separator))
    layout = locate_table(request, Layout(file_format, separator=separator), rows, last_rows)
    if not file_format.has_open_quotes:
        return layout
    with formats.explained(request, file_format.encoding):
        count = quotes.count_rows(request, file_format.encoding, separator, layout.width)
    return replace(layout, format=replace(file_format, rows=count))


def _find_separator(lines: list[str]) -> str:
    """The one that alone parts all lines alike. Only where there is none is CleverCSV asked."""
    lines = [line[:2000].rstrip("\n") + "\n" for line in lines[:SAMPLE_LINES] if line.strip()]
    sample = "".join(lines).replace("\0", "")
    present = [separator for separator in SEPARATORS if separator in sample]
    widths = {one: set(map(len, csv.reader(lines, delimiter=one))) for one in present}
    even = [one for one in present if len(widths[one]) == 1 and widths[one] != {1}]
    if len(even) == 1 or not present:
        return even[0] if even else ","
    import clevercsv

    dialect = clevercsv.Detector().detect(sample, delimiters=list(SEPARATORS))
    return (dialect and dialect.delimiter) or ","


def _choose_sheet(request: Request, sheets: dict[str, Rows]) -> str:
    sheet, wanted = request.source.sheet, list_wanted(request)
    if sheet is not None:
        chosen = [name for name in sheets if fold_header(name) == fold_header(sheet)]
    else:
        hits = {
            n: max(count_hits(row, wanted) for row in rows) for n, rows in sheets.items() if rows
        }
        chosen = [name for name in hits if hits[name] == max(hits.values())] or list(sheets)[:1]
    if len(chosen) != 1:
        problem = "several sheets could be the table" if chosen else f"no sheet '{sheet}'"
        raise InputError(
            f"{request.file_name}: {problem}. It has: {mask_ids(', '.join(sheets))}. "
            "Name one as `sheet` in the job."
        )
    return chosen[0]


def _lists_revealed_ids(request: Request, rows: Rows) -> bool:
    """Whether the bars part no columns, but only those of one id, as in `WANG/AN | 1980-03-01`."""
    wanted = list_wanted(request)
    parted = [row for row in rows if len(row) > 1]
    is_padded = all(row[0].endswith(" ") and row[-1].startswith(" ") for row in parted)
    return bool(parted) and is_padded and not any(count_hits(row, wanted) for row in parted)


def _add_path_columns(request: Request, layout: Layout) -> Layout:
    """Their values change the fingerprint, under the key, as a short id could else be guessed."""
    if not (given := request.read_path_columns()):
        return layout
    header = layout.header or tuple(map(layout.name_column, range(layout.width)))
    taken = set(map(column_key, header))
    names = {column_key(name): name for name in given if column_key(name) not in taken}
    added = {mask_ids(name): given[name] for name in names.values()}
    if not added:
        return layout
    content = repr([layout.format.fingerprint, added]).encode()
    fingerprint = hmac.digest(read_key().encode(), content, "sha256").hex()
    return replace(
        layout,
        format=replace(layout.format, fingerprint=fingerprint),
        header=(*header, *added),
        width=layout.width + len(added),
        path_columns=len(added),
    )


_LAY_OUT = {
    "text": _lay_out_text,
    "excel": _lay_out_sheet,
    "parquet": _lay_out_parquet,
    "frame": _lay_out_frame,
}
