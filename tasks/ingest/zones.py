"""From times as they are written to instants in the job's time zone."""

from functools import cache
from zoneinfo import available_timezones

import polars as pl

from wayfolk.tasks.ingest.times import parse_offsets

_WALL, _OFFSET = pl.col("wall"), pl.col("offset_min")
_UTC = (_WALL - pl.duration(minutes=_OFFSET, time_unit="ms")).dt.replace_time_zone("UTC")
_LARGEST_HOURS = 14  # of an offset; a larger number is of minutes


@cache
def list_zones() -> dict[str, str]:
    """Each zone's name, by its lower case."""
    return {
        name.lower(): name for name in available_timezones() if name not in ("localtime", "Factory")
    }


def place_in_zone(times: pl.DataFrame, zone: str, written_in: str | None = None) -> pl.DataFrame:
    """`value`, each instant in the zone, and whether its clock time `is_repeated`.

    A time with no offset is in the zone that it was `written_in`, if it `has_clock`.
    """
    naive = pl.when(_OFFSET.is_null()).then(_WALL)

    def place(which: str) -> pl.Expr:
        def in_zone(name: str) -> pl.Expr:
            return naive.dt.replace_time_zone(name, ambiguous=pl.lit(which), non_existent="null")

        if written_in in (None, zone):
            return in_zone(zone)
        moved = in_zone(str(written_in)).dt.convert_time_zone(zone)
        return pl.when("has_clock").then(moved).otherwise(in_zone(zone))

    first, last = place("earliest"), place("latest")
    return times.select(
        value=pl.coalesce(_UTC.dt.convert_time_zone(zone), first),
        is_repeated=(first != last).fill_null(False),
    )


def follow_own_zones(times: pl.DataFrame, zones: pl.Series, zone: str) -> pl.DataFrame:
    """The times on each row's own clock, as if it were the job's. In no known zone, none.

    A row's zone is a name, an offset, or hours or minutes. Where empty, it is the job's.
    """
    text = pl.lit(zones).str.to_lowercase()
    number = text.cast(pl.Float64, strict=False)
    offset = pl.coalesce(
        pl.when(text.str.contains(r"^[+-]\d{4}$|:|^utc|^gmt")).then(
            parse_offsets(text.str.replace(r"^(utc|gmt) ?", ""))
        ),
        pl.when(number.abs() <= _LARGEST_HOURS)
        .then(60 * number)
        .when(number.abs() <= 60 * _LARGEST_HOURS)
        .then(number),
    )
    rows = times.with_row_index().with_columns(
        name=text.fill_null(zone.lower()).replace_strict(list_zones(), default=None), own=offset
    )
    clocks = [rows.clear().select("index", "wall")]
    for (name,), alike in rows.group_by("name"):
        shifted = _UTC + pl.duration(minutes=pl.col("own").cast(pl.Int64), time_unit="ms")
        local = (_UTC.dt.convert_time_zone(name) if name else shifted).dt.replace_time_zone(None)
        is_local = _OFFSET.is_null() & (pl.col("own").is_not_null() | bool(name))
        clocks.append(alike.select("index", wall=pl.when(is_local).then(_WALL).otherwise(local)))
    # An hour that the job's clocks skip is there on other clocks.
    is_skipped = _WALL.dt.replace_time_zone(
        zone, ambiguous="earliest", non_existent="null"
    ).is_null()
    wall = pl.when(is_skipped).then(_WALL + pl.duration(hours=1, time_unit="ms")).otherwise(_WALL)
    return pl.concat(clocks).sort("index").select(wall=wall, offset_min=pl.lit(None, pl.Int64))
