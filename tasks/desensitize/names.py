"""Ids made of a name and a birth date, in which neither title nor the date's spelling counts."""

import polars as pl

from wayfolk.tasks.ingest.times import parse_births

TITLES = ("mr", "mrs", "ms", "miss", "mstr", "master", "mx", "dr", "chd", "inf")
_TITLE = f"(?:{'|'.join(TITLES)})"
_TITLED = rf"(?i)^{_TITLE}\.? |[ ,]+{_TITLE}\.?$|(?:(, ){_TITLE}\.? )"
_DATE = r"(?i)^(?:\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|\d\d?[- ]?[a-z]{3,9}[- ]?\d{2,4}|(?:19|20)\d{6})$"


def tidy_names(ids: pl.Series, joint: str, date_format: str) -> pl.Series:
    """Drop the title and write the date as ISO does, in each id whose columns hold both.

    >>> tidy_names(pl.Series(["LEE/ANN MRS|12JUN1988", "LEE/ANN MRS|QX7"]), "|", "iso").to_list()
    ['LEE/ANN|1988-06-12', 'LEE/ANN MRS|QX7']
    """
    if not ids.str.contains(joint, literal=True).any():
        return ids
    parts = ids.str.split(joint).to_frame("part").with_row_index().explode("part")
    part = pl.col("part")
    dates = parts.select(pl.when(part.str.contains(_DATE)).then(part)).to_series()
    days = parse_births(dates, date_format).fill_null(parse_births(dates, "iso"))
    parts = parts.with_columns(day=days.cast(pl.String))
    is_name = part.str.contains(r"\p{L}{2}") & pl.col("day").is_null()
    tidy = pl.coalesce("day", part.str.replace_all(_TITLED, "${1}"))
    has_both = is_name.any() & pl.col("day").is_not_null().any()
    joined = parts.group_by("index", maintain_order=True).agg(
        tidy=tidy.str.join(joint), has_both=has_both
    )
    return joined["tidy"].zip_with(joined["has_both"], ids).alias(ids.name)


def list_titled(ids: pl.Series, joint: str) -> list[pl.Series]:
    """The ids with no title, and with each one after the name as bookings have it."""
    name = rf"(?i)(^|{joint})(\p{{L}}[^{joint}\d]*?)(?: {_TITLE})?({joint}|$)"
    titles = ["", *(f" {title.upper()}" for title in TITLES)]
    return [ids.str.replace(name, f"${{1}}${{2}}{title}${{3}}") for title in titles]


def sort_days(ids: pl.Series, joint: str) -> pl.Series:
    """Tidy ids with the lesser of month and day first, so that both readings of 06/08 match."""
    date = rf"({joint}|^)(\d{{4}})-(\d\d)-(\d\d)({joint}|$)"
    swapped = ids.str.replace(date, "${1}${2}-${4}-${3}${5}")
    return ids.zip_with(ids <= swapped, swapped)
