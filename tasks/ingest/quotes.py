"""Rows that go on over several lines: counted, and told from rows that a stray quote swallows."""

import polars as pl

from wayfolk.errors import InputError
from wayfolk.tasks.ingest.lines import MAX_LINE_BYTES, read_texts
from wayfolk.tasks.ingest.sources import Request

_LAST = "\0\n"  # a line put after the file, which is a row of its own unless a quote is open


def count_rows(request: Request, encoding: str, separator: str, width: int) -> int:
    """The rows of a text file, where quoted cells may hold line breaks."""
    between = f"\\x{ord(separator):02x}"
    unquoted = rf'[^"{between}\n][^{between}\n]*'
    cell = rf'(?:"(?:[^"]|"")*(?:"{unquoted}|"|\z)|{unquoted}|)'
    row = rf"{cell}(?:{between}{cell})*(?:\n|\z)"
    count, rest = 0, ""
    for text in read_texts(request, encoding):
        rows = pl.Series("row", [rest + text + _LAST]).str.extract_all(row).explode()
        rows, rest = rows[:-1], rows[-1].removesuffix(_LAST)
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


def _find_swallowing(rows: pl.Series, separator: str, width: int) -> int | None:
    """The first row with a further line that has a row's width, and begins as the row does."""

    def shape(text: pl.Expr) -> pl.Expr:
        first = text.str.splitn(separator, 2).struct[0].str.replace_all('"', "", literal=True)
        return first.str.replace_all(r"[\pL\s]+", "a").str.replace_all(r"(a?\d)[a\d]*", "0")

    row, line = pl.col("row"), pl.col("line")
    unquoted = line.str.replace_all(r'"[^"]*"', "")
    is_wide = pl.any_horizontal(
        text.str.count_matches(separator, literal=True) == width - 1 for text in (line, unquoted)
    )
    found = (
        rows.to_frame()
        .with_row_index()
        .filter(row.str.contains(r"\n(?s:.)"))
        .with_columns(line=row.str.strip_suffix("\n").str.split("\n").list.slice(1))
        .explode("line")
        .filter(is_wide)
        .filter((shape(line) == shape(row)) | (width == 1))
    )
    return found["index"][0] if len(found) else None
