"""Times and dates in the spellings that exports use."""

import calendar
import re
from datetime import date

import polars as pl

from wayfolk.tasks.ingest.numbers import parse_numbers

MS_PER_UNIT = {"epoch_s": 1e3, "epoch_ms": 1.0, "epoch_us": 1e-3, "epoch_ns": 1e-6}
ORDERS = ("day_first", "month_first")
FORMATS = (*MS_PER_UNIT, *ORDERS, "excel", "iso")

_EXCEL_DAYS_TO_1970 = 25569
_RANGES = {
    "excel": (5e3, 8e4),
    "epoch_s": (1e8, 1e10),
    "epoch_ms": (1e11, 1e13),
    "epoch_us": (1e14, 1e16),
    "epoch_ns": (1e17, 1e19),
}
_COMPACT = (
    r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)"
    r"(?:[t _]?([0-2]\d):?([0-5]\d)(?::?([0-5]\d)\.?(\d{3,9})?)?)?(?:\.0+)?(z|[+-][\d:]+)?$"
)
_SPELLED = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/. 年]+(?<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?"
    r"[-/., 月]+(?<c>\d{1,4})日?"
    r"(?:[t ,:]+(?<hour>\d{1,2})[:.](?<minute>\d\d)(?:[:.](?<second>\d\d)(?:[.,](?<part>\d+))?)?)?"
    r"\s?(?<half>am|pm)?\s?(?<utc>z|utc|gmt)?(?:(?<hours>[+-]\d\d?):?(?<minutes>\d\d)?)?$"
)
_QUICK = {
    "00000000000000": "%Y%m%d%H%M%S",
    "0000-00-00T00:00:00": "%Y-%m-%dT%H:%M:%S",
    "0000/00/00 00:00:00": "%Y/%m/%d %H:%M:%S",
    "0000-00-00 00:00": "%Y-%m-%d %H:%M",
    "0000-00-00": "%Y-%m-%d",
}
_MONTHS = {name.lower(): number for number, name in enumerate(calendar.month_abbr) if name}
_MS = pl.Datetime("ms")


def join_day_and_clock(parts: list[pl.Series]) -> pl.Series:
    """One text from a date and a time of day, or from year, month and day."""
    if len(parts) == 1:
        return parts[0]
    if len(parts) > 2:
        day = parts[0] + "-" + parts[1] + "-" + parts[2]
        return join_day_and_clock([day, *parts[3:4]])
    day = parts[0].str.replace(r"[ T]00:00:00(\.0+)?$|\.0$", "")
    clock = parts[1].str.replace(r"^(1899|1900|1970)-\d\d-\d\d[ T]|\.0$", "")
    if clock.str.contains(r"^\d{1,6}$").all():  # a number has lost its leading zeros
        digits = 6 if (clock.str.len_bytes() > 4).any() else 4
        clock = clock.str.zfill(digits).str.replace_all(r"(\d\d)", ":${1}").str.slice(1)
    return day + " " + clock


def fitting_formats(values: pl.Series) -> list[str]:
    """The formats that read most of these values. There are two where day and month may swap."""
    values = values.drop_nulls()
    if values.str.contains(r"^(19|20)[0-9]{2}([-/]|[01][0-9]{9}$)").all():
        return ["iso"]
    numbers = parse_numbers(values.str.replace(r",(\d+)$", ".${1}"), ".").drop_nulls()
    is_compact = values.str.contains(_COMPACT) & (values.str.len_bytes() != 10)
    if len(numbers) > len(values) / 2 and is_compact.sum() <= len(values) / 2:
        middle = numbers.sort()[len(numbers) // 2]
        return [name for name, (low, high) in _RANGES.items() if low <= middle < high]
    readings = {order: parse_times(values, order)["wall"] for order in ORDERS}
    if readings["day_first"].equals(readings["month_first"]):
        plain = parse_times(values, "iso")["wall"]
        return ["iso" if plain.equals(readings["day_first"]) else "day_first"]
    fewest = min(times.null_count() for times in readings.values())
    return [order for order, times in readings.items() if times.null_count() == fewest]


def parse_times(values: pl.Series, time_format: str) -> pl.DataFrame:
    """`wall`, the time as written, and `offset_min` from UTC where the text gives one."""
    if time_format in MS_PER_UNIT or time_format == "excel":
        return _parse_counts(values, time_format)
    if time_format not in FORMATS:
        return _parse_pattern(values, time_format)
    # Most columns are all in one of these shapes, which polars reads ten times as fast.
    first = next(iter(values.drop_nulls().head(1)), "")
    shape = _QUICK.get(re.sub("[0-9]", "0", first), "%Y-%m-%d %H:%M:%S")
    wall = values.str.to_datetime(shape, time_unit="ms", strict=False, cache=False)
    times = pl.DataFrame({"wall": wall}).with_columns(offset_min=pl.lit(None, pl.Int64))
    is_read = wall.is_not_null() & (values.str.len_bytes() == len(f"{date(2000, 1, 1):{shape}}"))
    others = (values.is_not_null() & ~is_read).arg_true()
    if others.is_empty():
        return times
    spelled = _parse_spelled(values.gather(others), time_format)
    return pl.DataFrame([times[name].scatter(others, spelled[name]) for name in times.columns])


def place_in_zone(times: pl.DataFrame, timezone: str) -> pl.DataFrame:
    """`value`, each instant in the time zone, and whether its clock time `is_repeated` there."""
    wall, offset = pl.col("wall"), pl.col("offset_min")
    naive = pl.when(offset.is_null()).then(wall)
    first, last = (
        naive.dt.replace_time_zone(timezone, ambiguous=which, non_existent="null")
        for which in ("earliest", "latest")
    )
    utc = (wall - pl.duration(minutes=offset, time_unit="ms")).dt.replace_time_zone("UTC")
    return times.select(
        value=pl.coalesce(utc.dt.convert_time_zone(timezone), first),
        is_repeated=(first != last).fill_null(False),
    )


def _parse_counts(values: pl.Series, time_format: str) -> pl.DataFrame:
    count = parse_numbers(values, ".")
    if count.null_count() > values.null_count():
        count = count.fill_null(parse_numbers(values, ","))
    if time_format == "excel":  # a fraction of a day is not exact to less than a second
        ms, offset = ((count - _EXCEL_DAYS_TO_1970) * 86_400).round() * 1000, None
    else:
        ms, offset = (count * MS_PER_UNIT[time_format]).round(), 0
    is_possible = ms.abs() < 2.5e14  # the year 9999
    return pl.select(
        wall=pl.when(is_possible).then(ms.cast(pl.Int64, strict=False)).cast(_MS),
    ).with_columns(offset_min=pl.lit(offset, pl.Int64))


def _parse_pattern(values: pl.Series, pattern: str) -> pl.DataFrame:
    pattern = pattern.replace(".%f", "%.f")  # Python's spelling of a fraction
    times = values.str.to_datetime(pattern, time_unit="ms", strict=False, cache=False)
    offset = 0 if getattr(times.dtype, "time_zone", None) else None
    wall = times.dt.replace_time_zone(None).to_frame("wall")
    return wall.with_columns(offset_min=pl.lit(offset, pl.Int64))


def _parse_spelled(values: pl.Series, order: str) -> pl.DataFrame:
    text = values.str.to_lowercase().str.replace(_COMPACT, "${1}-${2}-${3} ${4}:${5}:${6}.${7}${8}")
    text = text.str.replace(r" ::\.|:?\.($|z|[+-])", "${1}")
    a, b, c = (pl.col(name) for name in "abc")
    year_first = a.str.contains(r"^\d{4}$")
    month_first = a.str.contains("^[a-z]") | (b.str.contains(r"^\d") & (order == "month_first"))
    is_known = year_first | (a + b).str.contains("[a-z]") | (order in ORDERS)
    month = pl.when(~year_first & month_first).then(a).otherwise(b)
    year = pl.when(year_first).then(a).otherwise(c).cast(pl.Int64, strict=False)
    century = pl.when(year >= 100).then(0).when(year <= date.today().year % 100 + 1).then(2000)
    hour = pl.col("hour").cast(pl.Int64).fill_null(0)
    half = pl.col("half")
    iso = pl.format(
        "{}-{}-{} {}:{}:{}.{}",
        year + century.otherwise(1900),
        month.str.head(3).replace(list(_MONTHS), [str(number) for number in _MONTHS.values()]),
        pl.when(year_first).then(c).when(month_first).then(b).otherwise(a),
        pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm")),
        pl.col("minute").fill_null("00"),
        pl.col("second").fill_null("00"),
        pl.col("part").fill_null("0").str.head(3),
    )
    sign = pl.when(pl.col("hours").str.starts_with("-")).then(-1).otherwise(1)
    offset = pl.col("hours").cast(pl.Int64) * 60 + sign * pl.col("minutes").cast(
        pl.Int64
    ).fill_null(0)
    return (
        text.str.extract_groups(_SPELLED)
        .struct.unnest()
        .select(
            wall=pl.when(is_known)
            .then(iso)
            .str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="ms", strict=False, cache=False),
            offset_min=pl.coalesce(offset, pl.when(pl.col("utc").is_not_null()).then(0)),
        )
    )
