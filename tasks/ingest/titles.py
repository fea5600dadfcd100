"""Telling a table's header, titles, comments and footer from its rows."""

import re
from collections import Counter
from dataclasses import replace
from itertools import takewhile

from wayfolk.errors import InputError
from wayfolk.schemas import ID_LIST, fold_header
from wayfolk.storage.masking import mask_ids
from wayfolk.tasks.ingest.formats import TOP_ROWS, Rows
from wayfolk.tasks.ingest.reader import COMMENT, Layout
from wayfolk.tasks.ingest.sources import Request

MAX_COLUMNS = 10_000
NEAR_ROWS = 20  # a header that is found among these is not looked for further down
_LIKE_DATA = re.compile(r"\d{3}|@|://|^[\d\W]+$")
_SENTENCE = re.compile(r"[^\W\d]{3}:? |\w [^\W\d]{3}")
_HEADER_MARK = re.compile(r"#\s*(fields|columns):?", re.IGNORECASE)


def list_wanted(request: Request) -> set[str]:
    """The headers that the job and the flow know, folded."""
    source, columns = request.source, request.schema.columns
    mapped = [header for ours in source.columns for header in source.headers_of(ours)]
    named = [*columns, *(alias for column in columns.values() for alias in column.aliases)]
    return {fold_header(h) for h in [*mapped, *named, *request.expected] if isinstance(h, str)}


def count_hits(row: list[str], wanted: set[str]) -> int:
    """How many of the wanted headers are in a row."""
    return len(wanted.intersection(fold_header("\0".join(row)).split("\0")))


def locate_table(request: Request, layout: Layout, rows: Rows, last_rows: Rows) -> Layout:
    """The layout with the table's header, width and bounds, from a file's first and last rows."""
    source, is_list = request.source, request.schema == ID_LIST
    by_position = any(
        isinstance(h, int) for ours in source.columns for h in source.headers_of(ours)
    )
    counts = list(map(_filled, rows))
    if not (filled := [k for k, count in enumerate(counts) if count]):
        if len(rows) >= TOP_ROWS and any(map(_filled, last_rows)):
            raise InputError(
                f"{request.file_name}: its first {TOP_ROWS} rows are empty, which is the limit. "
                "Take them out."
            )
        return layout
    comments = [] if is_list else _find_comments(rows, filled)
    top, hits = _find_likeliest_header(rows, counts, list_wanted(request))
    if comments and top in comments and hits and not by_position:
        _refuse_header_in_comment(request, layout, rows, comments, top)
    filled = [k for k in filled if k not in comments]
    # A cell of data may happen to be one of our names, as DEPARTURE is.
    has_header = (hits > 0 and top not in comments) and not (
        (by_position or top > filled[0]) and _is_like(rows[top], rows[top + 1 :] + rows[:top])
    )
    if not has_header:
        top = _find_first_row(rows, filled, by_position)
        has_header = not by_position and _is_header(rows[top], rows[top + 1 :])
    # Where files were joined, the first may have had no header.
    above = [k for k in filled if k < top and _is_data(rows[k], rows[top + 1 :], is_list)]
    first = min(above, default=top + has_header)
    body = [rows[k] for k in filled if k >= first and not (k == top and has_header)]
    if not body and len(rows) < TOP_ROWS and len(rows[top]) <= MAX_COLUMNS:
        return layout
    width = _find_width(rows[top], body, has_header)
    header = [mask_ids(" ".join(cell.lstrip("\ufeff").split())) for cell in rows[top]]
    return replace(
        layout,
        header=tuple((header + [""] * width)[:width]) if has_header else (),
        width=width,
        skip_rows=first,
        footer_rows=0 if is_list or width < 2 else _count_footer(last_rows, body, width),
        has_comments=bool(comments) and not any(row[0].startswith("#") for row in body),
    )


def _filled(row: list[str]) -> int:
    return len(row) - list(map(str.strip, row)).count("")


def _find_likeliest_header(rows: Rows, counts: list[int], wanted: set[str]) -> tuple[int, int]:
    """The row with most of the wanted headers, and how many it has."""
    for reach in (NEAR_ROWS, len(rows)):
        hits = [count_hits(row, wanted) for row in rows[:reach]]
        top = max(range(len(hits)), key=lambda k: (hits[k], counts[k], -k))
        if hits[top] and counts[top] == max(counts):
            break
    return top, hits[top]


def _find_first_row(rows: Rows, filled: list[int], by_position: bool) -> int:
    """The first that is no title, where no name shows the header."""
    usual = Counter(_filled(rows[k]) for k in reversed(filled)).most_common(1)[0][0]
    wide = [k for k in filled if _filled(rows[k]) >= min(usual, 2)]
    if not by_position:
        return wide[0]
    width = Counter(len(rows[k]) for k in wide).most_common(1)[0][0]
    shapes = {_shape(rows[k][0]) for k in wide if len(rows[k]) == width}
    return next(k for k in wide if _shape(rows[k][0]) in shapes)


def _find_width(top: list[str], body: Rows, has_header: bool) -> int:
    """Rows may be wider than the header only by a trailing separator."""
    width = Counter(map(len, body or [top])).most_common(1)[0][0]
    named = max((k + 1 for k, cell in enumerate(top) if cell.strip()), default=0)
    overflows = width > len(top) and any(_filled(r[len(top) :]) for r in body if len(r) == width)
    return len(top) if has_header and (width < named or overflows) else width


def _find_comments(rows: Rows, filled: list[int]) -> list[int]:
    """The rows behind a comment mark that are not as wide as those without one."""
    marked = [k for k in filled if "#" in rows[k][0] and re.search(COMMENT, rows[k][0])]
    if not marked or not (plain := [rows[k] for k in filled if k not in marked]):
        return []
    width = Counter(map(len, plain)).most_common(1)[0][0]
    # Where the header is the only row with no mark, the mark is part of the data.
    if len(plain) == 1 and all(k > filled[0] for k in marked):
        return []
    return [
        k
        for k in marked
        if width not in (len(rows[k]), _filled(rows[k])) or _HEADER_MARK.fullmatch(rows[k][0])
        if not (
            k == marked[0] and 2 < len(rows[k]) == width - 1
        )  # a header, and trailing separators
    ]


def _refuse_header_in_comment(
    request: Request, layout: Layout, rows: Rows, comments: list[int], top: int
) -> None:
    """The mark may or may not be a column's name, so each name could be that of two columns."""
    marked = next((k for k in comments if len(rows[k]) == len(rows[top])), top)
    names = [re.sub(r"[^\w.]", "_", mask_ids(name)) for name in rows[marked][1:] if name]
    between = re.escape(layout.separator).replace("\\\t", r"\t")
    pattern = between.join(f"(?P<{name}>[^{between}]*)" for name in names)
    raise InputError(
        f"{request.file_name}: its header is behind a comment mark, and does not line up with the "
        "rows. Give positions in `columns`, or if the names after the mark are the columns, add "
        f"to the job file:  [inputs.{request.name}]  pattern = '^{pattern}'"
    )


def _count_footer(last_rows: Rows, body: Rows, width: int) -> int:
    """The closing rows that are comments, or remarks that could not begin a row of the table."""
    firsts = {row[0] for row in body if any(row[1:]) and not row[0].startswith("#")}

    def is_closing(row: list[str]) -> bool:
        if row and re.search(COMMENT, row[0]):
            is_whole = len(row) == width and _filled(row[1:])
            return not is_whole and not any(one[0][:1] == "#" for one in body if one != row)
        return not _filled(row) or (not _filled(row[1:]) and _is_remark(row[0], firsts))

    footer = list(takewhile(is_closing, reversed(last_rows)))
    return len(footer) if any(map(_filled, footer)) else 0


def _is_remark(text: str, firsts: set[str]) -> bool:
    """Whether text is words, and neither a first cell nor a row with another separator."""
    if not firsts or not _SENTENCE.search(text) or re.search(r"[;|\t]", text):
        return False
    if any(not re.search(r"\d", first) for first in firsts if first):  # names, perhaps
        most = max(len(first.split()) for first in firsts)
        return len(text.split()) > 2 * most + 1
    shape = _shape(text)
    return not any(
        other.startswith(shape) or re.match(rf"{re.escape(other)}\W", shape)
        for other in map(_shape, filter(None, firsts))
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
