"""Times and dates in the spellings that exports use."""

import calendar
import re
from datetime import date

import polars as pl

from wayfolk.errors import InputError
from wayfolk.tasks.ingest.numbers import parse_numbers

DAY_MS = 86_400_000
# Times that are numbers: the milliseconds in a unit, and the day they start on, counted from 1970.
COUNTS = {
    "epoch_s": (1e3, 0),
    "epoch_ms": (1.0, 0),
    "epoch_us": (1e-3, 0),
    "epoch_ns": (1e-6, 0),
    "epoch_2001": (1e3, 11_323),
    "epoch_days": (DAY_MS, 0),
    "excel": (DAY_MS, -25_569),
}
ORDERS = ("day_first", "month_first", "year_first")
COMPACT = (
    r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)"
    r"(?:[t _]?([0-2]\d):?([0-5]\d)(?::?([0-5]\d)\.?(\d{3,9})?)?)?(?:\.0+)?(z|[+-][\d:]+)?$"
)
COMPACT_MONTH = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])(?:\.0)?$"
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CENTURY_ENDS = 69  # a year of two digits from here on is of the 1900s, as in POSIX
# Other spellings, and how each is brought into the shape of `_SPELLED`.
_RESHAPED = {
    r"^\[(.*)\]$|^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ": "${1}",
    COMPACT: "${1}-${2}-${3} ${4}:${5}:${6}.${7}${8}",
    r" ::\.|:?\.($|z|[+-])": "${1}",
    rf"^({MONTH} +\d\d?) ([\d:.]+(?: [a-z]+| [+-]\d{{4}})?) (\d{{4}})$": "${1} ${3} ${2}",
    rf"^(\d\d?)({MONTH})(\d{{4}}|\d\d)\b": "${1} ${2} ${3}",
    COMPACT_MONTH: "${1}-${2}",
    rf"^(\d{{4}})[-/. 年m](\d\d?|{MONTH})月?$": "${1}-${2}-1",
    r"^(\d\d?)[-/.](\d{4})$": "${2}-${1}-1",
    rf"^({MONTH})[-/. ']*(\d{{4}}|\d\d)$": "${1} 1 ${2}",
}
_SPELLED = (
    r"^(?<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/. 年]+(?<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?"
    r"[-/., 月]+(?<c>\d{1,4})日?"
    r"(?:[t ,:]+(?<hour>\d{1,2})[:.](?<minute>\d\d)(?:[:.](?<second>\d\d)(?:[.,](?<part>\d+))?)?)?"
    r"\s?(?<half>am|pm)?\s?(?<utc>z|utc|gmt)?(?<offset>[+-]\d\d?:?(?:\d\d)?)?$"
)
_QUICK = {
    "0000-00-00 00:00:00": "%Y-%m-%d %H:%M:%S",
    "00000000000000": "%Y%m%d%H%M%S",
    "0000-00-00T00:00:00": "%Y-%m-%dT%H:%M:%S",
    "0000-00-00 00:00:00.000": "%Y-%m-%d %H:%M:%S%.3f",
    "0000-00-00 00:00:00.000000": "%Y-%m-%d %H:%M:%S%.6f",
    "0000/00/00 00:00:00": "%Y/%m/%d %H:%M:%S",
    "0000-00-00 00:00": "%Y-%m-%d %H:%M",
    "0000-00-00": "%Y-%m-%d",
}
_MONTHS = {name.lower(): str(number) for number, name in enumerate(calendar.month_abbr) if name}
_MS = pl.Datetime("ms")


def join_day_and_clock(parts: list[pl.Series], clock_digits: int = 4) -> pl.Series:
    """One text from a date and a time of day, or from year, month and day.

    A clock that is a number has lost the leading zeros of its `clock_digits`.
    """
    if len(parts) == 1:
        return parts[0]
    if len(parts) > 2:
        day = parts[0] + "-" + parts[1] + "-" + parts[2]
        return join_day_and_clock([day, *parts[3:4]], clock_digits)
    day = parts[0].str.replace(r"[ T]00:00:00(\.0+)?$|\.0$", "")
    clock = parts[1].str.replace(r"^(1899|1900|1970)-\d\d-\d\d[ T]|\.0$", "")
    if (is_number := clock.str.contains(r"^\d{1,6}$")).any():
        spelt = clock.str.zfill(clock_digits).str.replace_all(r"(\d\d)", ":${1}").str.slice(1)
        clock = spelt.zip_with(is_number, clock)
    return day + " " + clock


def parse_times(values: pl.Series, time_format: str) -> pl.DataFrame:
    """`wall`, the time as written, and `offset_min` from UTC where the text gives one."""
    if time_format in COUNTS:
        return _parse_counts(values, time_format)
    if time_format not in (*ORDERS, "iso"):
        return _parse_pattern(values, time_format)
    # Most columns are all in one of these shapes, which polars reads ten times as fast.
    first = next(iter(values.drop_nulls().head(1)), "")
    shape = re.sub("[0-9]", "0", first)
    pattern = _QUICK[shape := shape if shape in _QUICK else "0000-00-00 00:00:00"]
    wall = values.str.to_datetime(pattern, time_unit="ms", strict=False, cache=False)
    times = pl.DataFrame({"wall": wall}).with_columns(offset_min=pl.lit(None, pl.Int64))
    is_read = wall.is_not_null() & (values.str.len_bytes() == len(shape))
    others = (values.is_not_null() & ~is_read).arg_true()
    if others.is_empty():
        return times
    spelled = _parse_spelled(values.gather(others), time_format)
    return pl.DataFrame([times[name].scatter(others, spelled[name]) for name in times.columns])


def parse_births(values: pl.Series, time_format: str) -> pl.Series:
    """Days. One that would lie ahead and has no century written is a hundred years earlier."""
    day = parse_times(values, time_format)["wall"].dt.date()
    has_century = pl.select(
        pl.lit(values).str.contains(pl.lit(day).dt.year().cast(pl.String), literal=True)
    ).to_series()
    is_guessed = (day > date.today()) & ~has_century & (time_format not in COUNTS)
    return day.dt.offset_by("-100y").zip_with(is_guessed.fill_null(False), day)


def parse_offsets(offsets: pl.Expr) -> pl.Expr:
    """The minutes of `+8`, `-03:30` or `+0530`."""
    part = offsets.str.extract_groups(r"^(?<sign>[+-])(?<hours>\d\d??):?(?<minutes>\d\d)?$").struct
    hours, minutes = (part.field(name).cast(pl.Int64) for name in ("hours", "minutes"))
    size = 60 * hours + minutes.fill_null(0)
    return pl.when(part.field("sign") == "-").then(-size).otherwise(size)


def _parse_counts(values: pl.Series, time_format: str) -> pl.DataFrame:
    count = parse_numbers(values, ".")
    if count.null_count() > values.null_count():
        count = count.fill_null(parse_numbers(values, ","))
    unit_ms, first_day = COUNTS[time_format]
    if unit_ms == DAY_MS:  # a fraction of a day is not exact to less than a second
        ms, offset = (count * 86_400).round() * 1000 + first_day * DAY_MS, None
    else:
        ms, offset = (count * unit_ms).round() + first_day * DAY_MS, 0
    is_possible = ms.abs() < 2.5e14  # the year 9999
    return pl.select(
        wall=pl.when(is_possible).then(ms.cast(pl.Int64, strict=False)).cast(_MS),
    ).with_columns(offset_min=pl.lit(offset, pl.Int64))


def _parse_pattern(values: pl.Series, time_format: str) -> pl.DataFrame:
    """Unlike polars' patterns, Python's need no day or minute, and their %f is a fraction."""
    if time_format == "%s":
        return _parse_counts(values, "epoch_s")
    pattern = re.sub(r"[.,:]?%f", "%.f", time_format)
    if "%f" in time_format and ".%f" not in time_format:
        mark = r"[,:](\d+)" if re.search("[,:]%f", time_format) else r"(\d{6}|\d{3})"
        values = values.str.replace(mark + r"( ?(?:[+-][\d:]+|[A-Za-z]+))?$", ".${1}${2}")
    used = set(re.findall(r"%[-_0]?([a-zA-Z])", pattern))
    if used & set("HIkl") and "M" not in used:
        pattern, values = pattern + "|%M", values + "|00"
    if used & set("mbBh") and not used & set("de"):
        pattern, values = pattern + "|%d", values + "|01"
    try:
        times = values.str.to_datetime(pattern, time_unit="ms", strict=False, cache=False)
    except pl.exceptions.PolarsError:
        raise InputError(
            f'time_format = "{time_format}" does not give a whole time. It needs a year and a '
            'month, %p beside %I, and %M beside %S, as in "%d/%m/%Y %I:%M:%S %p".'
        ) from None
    offset = 0 if getattr(times.dtype, "time_zone", None) else None
    wall = times.dt.replace_time_zone(None).to_frame("wall")
    return wall.with_columns(offset_min=pl.lit(offset, pl.Int64))


def _parse_spelled(values: pl.Series, order: str) -> pl.DataFrame:
    parts = values.str.to_lowercase().str.extract_groups(_SPELLED).struct.unnest()
    if len(others := parts["a"].is_null().arg_true()):
        text = values.gather(others).str.to_lowercase()
        for shape, spelled in _RESHAPED.items():
            text = text.str.replace(shape, spelled)
        reshaped = text.str.extract_groups(_SPELLED).struct.unnest()
        parts = pl.DataFrame([part.scatter(others, reshaped[part.name]) for part in parts])
    a, b, c = (pl.col(name) for name in "abc")
    is_short = a.str.contains(r"^\d\d$") & (c.str.len_bytes() <= 2)
    year_first = a.str.contains(r"^\d{4}$") | (is_short & (order == "year_first"))
    month_first = a.str.contains("^[a-z]") | (b.str.contains(r"^\d") & (order == "month_first"))
    is_known = year_first | (a + b).str.contains("[a-z]") | (order in ORDERS[:2])
    month = pl.when(~year_first & month_first).then(a).otherwise(b)
    year = pl.when(year_first).then(a).otherwise(c).cast(pl.Int64, strict=False)
    century = pl.when(year >= 100).then(0).when(year < _CENTURY_ENDS).then(2000).otherwise(1900)
    hour = pl.col("hour").cast(pl.Int64).fill_null(0)
    half = pl.col("half")
    iso = pl.format(
        "{}-{}-{} {}:{}:{}.{}",
        year + century,
        month.str.head(3).replace(_MONTHS),
        pl.when(year_first).then(c).when(month_first).then(b).otherwise(a),
        pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm")),
        pl.col("minute").fill_null("00"),
        pl.col("second").fill_null("00"),
        pl.col("part").fill_null("0").str.head(3),
    )
    utc = pl.when(pl.col("utc").is_not_null()).then(0)
    return parts.select(
        wall=pl.when(is_known)
        .then(iso)
        .str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="ms", strict=False, cache=False),
        offset_min=pl.coalesce(parse_offsets(pl.col("offset")), utc),
    )
