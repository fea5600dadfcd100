"""Reading the distinct values of a column according to its kind."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import reduce
from zoneinfo import ZoneInfo

import polars as pl

from wayfolk.errors import InputError
from wayfolk.jobs.job import Job
from wayfolk.schemas import AS_WRITTEN, Column, Kind
from wayfolk.tasks.desensitize import text
from wayfolk.tasks.desensitize.ids import Ids, mend_ids, refuse_ruined_ids
from wayfolk.tasks.desensitize.phones import find_countries
from wayfolk.tasks.desensitize.pseudonyms import pseudonymise
from wayfolk.tasks.ingest import identifying, times
from wayfolk.tasks.ingest.numbers import parse_numbers, plain_numbers

_WITHHELD = [
    "anonymous",
    "withheld",
    "unknown",
    "private",
    "restricted",
    "unavailable",
    "-",
    "未知",
]
_TOTALS = ["total", "totals", "grand total", "subtotal", "sum", "合计", "总计"]
_BOUNDS = {"longitude": (-180.0, 180.0), "latitude": (-90.0, 90.0)}
VALUE = pl.col("value")
ID_KINDS = ("person", "listed", "peer", "code")


@dataclass(frozen=True)
class Rules:
    """The job's settings that decide what a cell becomes."""

    timezone: str | None = None
    region: str | None = None
    case_sensitive_ids: bool | None = None

    @classmethod
    def of(cls, job: Job) -> "Rules":
        return cls(job.timezone, job.region, job.case_sensitive_ids)


@dataclass
class Cells:
    """The distinct values of one of our columns, with missing ones as null."""

    parts: list[pl.Series]  # one for each column of the file that it is made of
    column: Column
    rules: Rules
    where: str  # the file and the column, for messages
    decimal: str = "."
    time_format: str = "iso"

    def __post_init__(self) -> None:
        if self.column.kind in ID_KINDS:
            # The code of a booking or a family is never a phone number.
            region = None if self.column.kind == "code" else self.rules.region
            self.ids = Ids(self.parts, region, self.rules.case_sensitive_ids, self.decimal)
            self.ids.refuse_ruined(self.where)


def read_cells(cells: Cells) -> pl.DataFrame:
    """`value`, and for some kinds `fault`, `note` and derived columns that start with `_`."""
    return _READERS[cells.column.kind](cells)


def _join_keys(cells: Cells) -> pl.Series:
    parts = [mend_ids(part, cells.decimal) for part in cells.parts]
    for part in parts:
        refuse_ruined_ids(part, cells.where)
    return reduce(lambda left, right: left + "-" + right, parts)


def _read_people(cells: Cells) -> pl.DataFrame:
    spelt = cells.ids.spelt
    is_total = spelt.str.to_lowercase().str.strip_chars_end(":").is_in(_TOTALS)
    fault = (
        pl.when(is_total)
        .then(pl.lit("marks a total"))
        .when(spelt.str.contains(r"^[-–—?._]*$"))
        .then(pl.lit("is missing"))
    )
    return pl.select(value=cells.ids.pseudonyms, fault=fault)


def _read_listed(cells: Cells) -> pl.DataFrame:
    return _read_people(cells).hstack(cells.ids.likeness.rename(lambda name: f"_{name}"))


def _read_peers(cells: Cells) -> pl.DataFrame:
    spelt, region = cells.ids.spelt, pl.lit(cells.rules.region, pl.String)
    country = find_countries(spelt) if cells.rules.region else region
    return (
        pl.select(
            value=pl.when(~spelt.str.to_lowercase().is_in(_WITHHELD)).then(cells.ids.pseudonyms)
        )
        .with_columns(_country=country)
        .with_columns(
            _abroad=(pl.col("_country") != region).fill_null(False), is_absent=VALUE.is_null()
        )
    )


def _read_surnames(names: pl.Series) -> pl.DataFrame:
    return text.hash_names(names).to_frame("value").with_columns(is_absent=VALUE.is_null())


def _join_text(cells: Cells) -> pl.Series:
    parts = (mend_ids(part, cells.decimal, is_id=False) for part in cells.parts)
    return plain_numbers(reduce(lambda left, right: left + "-" + right, parts), cells.decimal)


def _read_text(cells: Cells) -> pl.DataFrame:
    """A remark that strays into such a column loses its e-mail addresses and long numbers."""
    texts = _join_text(cells)
    is_plain = texts.cast(pl.Float64, strict=False).is_not_null() | ~texts.str.contains(r"\s|@")
    value = texts.zip_with(is_plain, texts.str.replace_all(identifying.IDENTIFIER, "#"))
    if not cells.column.keeps_spelling:
        return value.to_frame("value")
    written = cells.parts[0].zip_with(value == texts, value) if len(cells.parts) == 1 else value
    return pl.DataFrame({"value": value, AS_WRITTEN: written})


def _read_categories(cells: Cells) -> pl.DataFrame:
    texts = _join_text(cells)
    return pl.DataFrame({"value": text.hash_categories(texts), "plain": texts})


def _read_key_lists(cells: Cells) -> pl.DataFrame:
    keys = pl.concat_list(part.alias(str(k)) for k, part in enumerate(cells.parts))
    return pl.select(value=keys.list.drop_nulls())


def _read_numbers(cells: Cells) -> pl.DataFrame:
    numbers = parse_numbers(cells.parts[0], cells.decimal).to_frame("value")
    bounds = cells.column.bounds or _BOUNDS.get(cells.column.kind)
    if bounds is None:
        return numbers
    hint = " (are lon and lat swapped?)" if cells.column.kind == "latitude" else ""
    fault = pl.lit(f"is not between {bounds[0]:g} and {bounds[1]:g}{hint}")
    return numbers.with_columns(fault=pl.when(~VALUE.is_between(*bounds)).then(fault))


def _read_times(cells: Cells) -> pl.DataFrame:
    written = times.parse_times(times.join_day_and_clock(cells.parts), cells.time_format)
    if cells.column.kind == "date":
        return written.select(value=pl.col("wall").dt.date())
    if not cells.rules.timezone and written["offset_min"].count():
        raise InputError(
            f"{cells.where} has epoch or zoned times, so the local hour is unknown.\n"
            'Name the time zone at the top of the job file, such as  timezone = "Asia/Shanghai"'
        )
    repeated = "lies in the hour that clocks repeat, and was read as the first (offsets settle it)"
    last_day = _find_today(cells.rules.timezone) if cells.column.is_past else date.max
    return times.place_in_zone(written, cells.rules.timezone or "UTC").select(
        "value",
        fault=pl.when(VALUE.is_null() & written["wall"].is_not_null())
        .then(pl.lit("lies in the hour that clocks skip (is `timezone` right?)"))
        .when(VALUE.dt.date() > last_day)
        .then(pl.lit("lies in the future")),
        note=pl.when("is_repeated").then(pl.lit(repeated)),
    )


def _find_today(timezone: str | None) -> date:
    """With no time zone, the latest date that it is anywhere."""
    now = datetime.now(UTC)
    return (now.astimezone(ZoneInfo(timezone)) if timezone else now + timedelta(hours=14)).date()


_READERS: dict[Kind, Callable[[Cells], pl.DataFrame]] = {
    "person": _read_people,
    "listed": _read_listed,
    "peer": _read_peers,
    "code": lambda cells: pseudonymise(cells.ids.spelt, "code").to_frame("value"),
    "surname": lambda cells: _read_surnames(cells.parts[0]),
    "name": lambda cells: _read_surnames(text.extract_surnames(cells.parts[0])),
    "key": lambda cells: _join_keys(cells).to_frame("value"),
    "keys": _read_key_lists,
    "text": _read_text,
    "category": _read_categories,
    "host": lambda cells: text.hash_hosts(text.extract_hosts(cells.parts[0])).to_frame("value"),
    "number": _read_numbers,
    "longitude": _read_numbers,
    "latitude": _read_numbers,
    "time": _read_times,
    "date": _read_times,
}
