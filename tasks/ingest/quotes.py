"""Rows that go on over several lines: counted, and told from rows that a stray quote swallows."""

import numpy as np
import polars as pl

from wayfolk.errors import InputError
from wayfolk.tasks.ingest import lines
from wayfolk.tasks.ingest.lines import MAX_LINE_BYTES
from wayfolk.tasks.ingest.sources import Request

_LAST = "\0\n"  # a line put after the others, which is a row of its own unless a quote is open


def count_rows(request: Request, encoding: str, separator: str, width: int) -> int:
    """The rows of a text file, where quoted cells may hold line breaks."""
    count, rest = 0, b""
    for block in lines.read_lines(request, encoding):
        if not rest and (more := _count_if_sound(block, separator, width)) is not None:
            count += more
            continue
        rows, rest = _split_rows(rest + block, separator)
        if (swallowing := _find_swallowing(rows, separator, width)) is not None:
            raise InputError(
                f'{request.file_name}, line {count + swallowing + 1:,}: a stray quote (") makes '
                "the rows after it one cell. Export the file again, or take the quote out."
            )
        count += len(rows)
        if len(rest) > MAX_LINE_BYTES:
            break
    if rest:
        raise InputError(
            f'{request.file_name}: a quote (") in line {count + 1:,} is opened and never closed, '
            f"or its row is over {MAX_LINE_BYTES >> 20} MB. "
            "Export the file again, or close the quote."
        )
    return count


def _count_if_sound(block: bytes, separator: str, width: int) -> int | None:
    """A block's rows, if its quotes pair up within rows. Only the lines in doubt are parsed."""
    ends = np.flatnonzero(lines.mark_line_ends(block))
    is_open = lines.mark_quoted(block)[ends]
    is_in_doubt = is_open | np.append(False, is_open[:-1])
    in_doubt = np.frombuffer(block, np.uint8)[np.repeat(is_in_doubt, np.diff(ends, prepend=-1))]
    rows, rest = _split_rows(in_doubt.tobytes(), separator)
    if rest or (rows.str.count_matches('"', literal=True) % 2 == 1).any():
        return None
    is_sound = _find_swallowing(rows, separator, width) is None
    return len(rows) + int(np.count_nonzero(~is_in_doubt)) if is_sound else None


def _split_rows(block: bytes, separator: str) -> tuple[pl.Series, bytes]:
    """The whole rows, as Arrow would part them, and the rest, in which a quote is open."""
    between = f"\\x{ord(separator):02x}"
    unquoted = rf'[^"{between}\n][^{between}\n]*'
    cell = rf'(?:"(?:[^"]|"")*(?:"{unquoted}|"|\z)|{unquoted}|)'
    text = pl.Series("row", [lines.end_lines_alike(block).decode(errors="replace") + _LAST])
    rows = text.str.extract_all(rf"{cell}(?:{between}{cell})*(?:\n|\z)").explode()
    return rows[:-1], rows[-1].removesuffix(_LAST).encode()


def _find_swallowing(rows: pl.Series, separator: str, width: int) -> int | None:
    """The first row of which the first line and a further one would each be a row, unquoted."""

    def count_cells(line: pl.Expr) -> pl.Expr:
        return line.str.count_matches(separator, literal=True) + 1

    def judge_first_cell(line: pl.Expr) -> pl.Expr:
        cell = line.str.splitn(separator, 2).struct[0].str.strip_chars()
        kinds = {"address": "@", "words": r"^\D*$", "code": r"^\S*$", "time": r"\d:\d\d"}
        return pl.coalesce(pl.when(cell.str.contains(kinds[k])).then(pl.lit(k)) for k in kinds)

    parts = pl.col("row").str.strip_suffix("\n").str.split("\n")
    first, further = pl.col("first"), pl.col("further")
    unquoted = further.str.replace_all(r'"[^"]*"', "")
    found = (
        rows.to_frame()
        .with_row_index()
        .select("index", first=parts.list.first(), further=parts.list.slice(1))
        .explode("further")
        .filter(count_cells(first) >= width)
        .filter((count_cells(further) == width) | (count_cells(unquoted) == width))
        .filter(judge_first_cell(further).eq_missing(judge_first_cell(first)) | (width == 1))
    )
    return found["index"][0] if len(found) else None
