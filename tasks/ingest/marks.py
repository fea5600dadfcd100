"""The sorts of cell that are counted, so that a reading can be checked against sense."""

from datetime import date

import polars as pl

from wayfolk.schemas import fold_header
from wayfolk.tasks.ingest.identifying import holds_identifier

READ, UNREADABLE = "read", "is unreadable"
OUTSIDE = "is not between"
AHEAD = "lies in the future"
LARGE = "large"
ZERO, ONE, TWO, INFANT = "zero", "one", "two", "infant"
FIRST_DAY = "first day"
STRANGE = "strange: "  # then the code, if it may be shown

INFANT_YEARS = 5
_SHOWN_CODES, _SHOWN_LETTERS = 20, 30
_FIRST_DAYS = [
    date(1900, 1, 1),
    date(1901, 1, 1),
    date(1970, 1, 1),
    date(1899, 12, 30),
    date(1899, 12, 31),
]


def is_attribute(name: str) -> bool:
    """Whether `mark_attribute` has anything to say of such a column."""
    return fold_header(name) in ("age", "sex", "gender")


def mark_attribute(name: str, values: pl.Series) -> pl.Expr:
    """An age or a sex of 0 may stand for unknown. The other values tell whether it does."""
    number = pl.lit(values).cast(pl.Float64, strict=False)
    if fold_header(name) == "age":
        is_infant = number.is_between(0, INFANT_YEARS)
        return pl.when(number == 0).then(pl.lit(ZERO)).when(is_infant).then(pl.lit(INFANT))
    if fold_header(name) in ("sex", "gender"):
        return number.replace_strict([0, 1, 2], [ZERO, ONE, TWO], default=None)
    return pl.lit(None, pl.String)


def mark_birth(days: pl.Expr) -> pl.Expr:
    """The days from which programs count, and which they write where they know no birth."""
    return pl.when(days.is_in(_FIRST_DAYS)).then(pl.lit(FIRST_DAY))


def mark_strange(codes: pl.Series) -> pl.Expr:
    """Codes that the flow does not know. Where there are many, the column may hold anything."""
    is_shown = ~holds_identifier(codes) & (codes.str.len_chars() <= _SHOWN_LETTERS)
    is_shown &= len(codes) <= _SHOWN_CODES
    return STRANGE + pl.when(is_shown).then(codes).otherwise(pl.lit(""))
