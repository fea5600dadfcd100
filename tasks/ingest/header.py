"""Finding the table in a file."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from wayfolk.errors import InputError
from wayfolk.schemas import ID_LIST, fold_header
from wayfolk.storage.masking import mask_ids
from wayfolk.tasks.ingest import reader
from wayfolk.tasks.ingest.database import describe_query
from wayfolk.tasks.ingest.formats import FileFormat, detect_format
from wayfolk.tasks.ingest.reader import Layout, Rows
from wayfolk.tasks.ingest.sources import Request

MAX_COLUMNS = 10_000
_LIKE_DATA = re.compile(r"\d{3}|@|://|^[\d\W]+$")


def find_layout(request: Request) -> Layout:
    """Find the sheet, separator and header row."""
    path, source, schema = request.path, request.source, request.schema
    if source.postgres:
        header, fingerprint = describe_query(source.postgres)
        header = tuple(map(mask_ids, header))
        return Layout(
            FileFormat("postgres", fingerprint), header, len(header), query=source.postgres
        )
    file_format = detect_format(path, source.encoding)
    mapped = [header for ours in source.columns for header in source.headers_of(ours)]
    named = [*schema.columns, *(a for column in schema.columns.values() for a in column.aliases)]
    wanted = {fold_header(h) for h in [*mapped, *named, *request.expected] if isinstance(h, str)}
    by_position = any(isinstance(header, int) for header in mapped)
    layout = Layout(file_format)
    if file_format.kind == "parquet":
        header = tuple(map(mask_ids, reader.read_parquet_header(path, file_format)))
        layout = replace(layout, header=header, width=len(header))
    else:
        if file_format.kind == "excel":
            sheets = reader.read_sheet_tops(path, file_format)
            layout = replace(layout, sheet=_choose_sheet(path, sheets, source.sheet, wanted))
            rows = sheets[layout.sheet or ""]
        else:
            separator, rows = reader.read_text_top(path, file_format, source.separator)
            if schema == ID_LIST and not source.separator and _lists_revealed_ids(rows, wanted):
                separator, rows = reader.read_text_top(path, file_format, "\t")
            layout = replace(layout, separator=separator)
        layout = _locate_table(layout, rows, wanted, by_position, schema == ID_LIST)
    if layout.width > MAX_COLUMNS:
        raise InputError(
            f"{path.name}: it has {layout.width:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Export fewer."
        )
    return layout


def _hits(row: list[str], wanted: set[str]) -> int:
    return len(wanted.intersection(fold_header("\0".join(row)).split("\0")))


def _filled(row: list[str]) -> int:
    return sum(map(bool, map(str.strip, row)))


def _choose_sheet(path: Path, sheets: dict[str, Rows], sheet: str | None, wanted: set[str]) -> str:
    if sheet is not None:
        chosen = [name for name in sheets if fold_header(name) == fold_header(sheet)]
    else:
        hits = {n: max(_hits(row, wanted) for row in rows) for n, rows in sheets.items() if rows}
        chosen = [name for name in hits if hits[name] == max(hits.values())] or list(sheets)[:1]
    if len(chosen) != 1:
        problem = "several sheets could be the table" if chosen else f"no sheet '{sheet}'"
        raise InputError(
            f"{path.name}: {problem}. It has: {mask_ids(', '.join(sheets))}. "
            "Name one as `sheet` in the job."
        )
    return chosen[0]


def _lists_revealed_ids(rows: Rows, wanted: set[str]) -> bool:
    """Whether the bars part no columns, but only those of one id, as in `WANG/AN | 1980-03-01`."""
    parted = [row for row in rows if len(row) > 1]
    is_padded = all(row[0].endswith(" ") and row[-1].startswith(" ") for row in parted)
    return bool(parted) and is_padded and not any(_hits(row, wanted) for row in parted)


def _locate_table(
    layout: Layout, rows: Rows, wanted: set[str], by_position: bool, is_list: bool
) -> Layout:
    filled = [k for k, row in enumerate(rows) if _filled(row)]
    if not filled:
        return layout
    top = max(filled, key=lambda k: (_hits(rows[k], wanted), _filled(rows[k]), -k))
    # A cell of data may happen to be one of our names, as DEPARTURE is.
    has_header = _hits(rows[top], wanted) > 0 and not (
        (by_position or top > filled[0]) and _is_like(rows[top], rows[top + 1 :] + rows[:top])
    )
    if not has_header:
        usual = Counter(_filled(rows[k]) for k in reversed(filled)).most_common(1)[0][0]
        top = next(k for k in filled if _filled(rows[k]) >= min(usual, 2))
        has_header = not by_position and _is_header(rows[top], rows[top + 1 :])
    # Where files were joined, the first may have had no header.
    above = [k for k in filled if k < top and _is_data(rows[k], rows[top + 1 :], is_list)]
    first = min(above, default=top + has_header)
    body = [rows[k] for k in filled if k >= first and not (k == top and has_header)]
    if not body and len(rows) < reader.TOP_ROWS and len(rows[top]) <= MAX_COLUMNS:
        return layout
    widths = Counter(map(len, body or [rows[top]]))
    # Rows may be wider than the header only by a trailing separator.
    width = widths.most_common(1)[0][0]
    named = max((k + 1 for k, cell in enumerate(rows[top]) if cell.strip()), default=0)
    if has_header and (
        width < named or any(_filled(row[len(rows[top]) :]) for row in body if len(row) == width)
    ):
        width = len(rows[top])
    header = [mask_ids(" ".join(cell.lstrip("\ufeff").split())) for cell in rows[top]] + [
        ""
    ] * width
    return replace(
        layout,
        header=tuple(header[:width]) if has_header else (),
        width=width,
        skip_rows=first,
    )


def _shape(cell: str) -> str:
    """Such as `a0000` for `PN0060`."""
    return re.sub(r"\d", "0", re.sub(r"[^\W\d]+", "a", cell.strip()))


def _is_like(row: list[str], others: Rows) -> bool:
    """Whether a row has data, and each such cell has the shape of another in its column."""
    cells = {k: _shape(cell) for k, cell in enumerate(row) if _LIKE_DATA.search(cell)}
    return bool(cells) and all(
        any(_shape(other[k]) == shape for other in others if len(other) > k)
        for k, shape in cells.items()
    )


def _is_data(row: list[str], below: Rows, is_list: bool) -> bool:
    """Whether a row above the header belongs to the table. In a list of people, doubt says yes."""
    if not is_list:
        return _filled(row) >= max(map(_filled, below), default=0) > 2 and _is_like(row, below)
    shapes = {_shape(other[0]) for other in below if other}
    is_title = (
        re.search(r"a:? a|a:|^[#=-]+(?: |$)", _shape(row[0])) and _shape(row[0]) not in shapes
    )
    return not is_title or any("a a" in shape for shape in shapes)


def _is_header(row: list[str], below: Rows) -> bool:
    """Whether a row is surely names and not data, since a header may be shown and stored."""
    columns = [[other[k] for other in below if len(other) > k] for k in range(len(row))]
    if any(
        _LIKE_DATA.search(c) or (c and c in cells) for c, cells in zip(row, columns, strict=True)
    ):
        return False
    return len(row) > 1 and any(
        sum(bool(_LIKE_DATA.search(cell)) for cell in cells) > len(cells) / 2 for cells in columns
    )
