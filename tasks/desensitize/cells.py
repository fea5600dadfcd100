"""Reading the distinct values of a column according to its kind."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import polars as pl

from wayfolk.errors import InputError
from wayfolk.jobs.job import Job
from wayfolk.schemas import Column, Kind
from wayfolk.tasks.desensitize import identifiers
from wayfolk.tasks.desensitize.phones import read_phone_numbers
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


@dataclass(frozen=True)
class Rules:
    """The job's settings that decide what a cell becomes."""

    timezone: str | None = None
    region: str | None = None
    case_sensitive_ids: bool = False

    @classmethod
    def of(cls, job: Job) -> "Rules":
        return cls(job.timezone, job.region, job.case_sensitive_ids)


@dataclass(frozen=True)
class Cells:
    """The distinct values of one of our columns, with missing ones as null."""

    parts: list[pl.Series]  # one for each column of the file that it is made of
    column: Column
    rules: Rules
    where: str  # the file and the column, for messages
    decimal: str = "."
    time_format: str = "iso"


def read_cells(cells: Cells) -> pl.DataFrame:
    """`value`, and for some kinds `fault`, `note` and derived columns that start with `_`."""
    return _READERS[cells.column.kind](cells)


def read_other_cells(values: pl.Series, decimal: str, is_numeric: bool, hide: bool) -> pl.Series:
    """Text or plainly spelt numbers, with no stray identifier. `hide` pseudonymises text."""
    values = plain_numbers(values, decimal).str.replace(r"^(-?\d+)\.0+$", "${1}")
    is_number = values.cast(pl.Float64, strict=False).is_not_null()
    is_amount = is_number & (is_numeric | (values.str.len_bytes() < 7))
    if is_amount.sum() == values.count():
        return values
    if hide:
        text = identifiers.pseudonymise(identifiers.fold_names(values), "text")
    else:
        text = _hosts(values).zip_with(values.str.contains(identifying.URL), values)
        is_safe = ~text.str.contains(identifying.IDENTIFIER) | text.str.contains(identifying.DATE)
        text = pl.select(pl.when(is_safe).then(text)).to_series()
    return values.zip_with(is_amount, text)


def _decimal_mark(cells: Cells, values: pl.Series) -> str:
    """An id has no fraction, so in a column of `7` and `1.234` the points mark thousands."""
    is_id = cells.column.kind in ("person", "peer", "code", "key")
    return "," if is_id and values.str.contains(r"^\d{1,3}(\.\d{3})*$").all() else cells.decimal


def _joined(cells: Cells) -> pl.Series:
    parts = [identifiers.mend_ids(part, _decimal_mark(cells, part)) for part in cells.parts]
    for part in parts if cells.column.kind != "text" else ():
        identifiers.refuse_ruined_ids(part, cells.where)
    return reduce(lambda left, right: left + "-" + right, parts)


def _ids(cells: Cells) -> pl.DataFrame:
    ids = _joined(cells)
    ids = ids if cells.rules.case_sensitive_ids else ids.str.to_lowercase()
    if cells.rules.region and cells.column.kind != "code" and len(cells.parts) == 1:
        return read_phone_numbers(ids, cells.rules.region)
    return ids.to_frame("number").with_columns(country=pl.lit(None, pl.String))


def _read_people(cells: Cells) -> pl.DataFrame:
    ids = _ids(cells)["number"]
    is_total = ids.str.to_lowercase().str.strip_chars_end(":").is_in(_TOTALS)
    fault = (
        pl.when(is_total)
        .then(pl.lit("marks a total"))
        .when(ids.str.contains(r"^[-–—?._]+$"))
        .then(pl.lit("is missing"))
    )
    return pl.select(value=identifiers.pseudonymise(ids), fault=fault)


def _read_peers(cells: Cells) -> pl.DataFrame:
    peers = _ids(cells)
    is_known = ~pl.col("number").str.to_lowercase().is_in(_WITHHELD)
    return peers.select(
        value=pl.when(is_known).then(identifiers.pseudonymise(peers["number"])),
        _country="country",
        _abroad=(pl.col("country") != pl.lit(cells.rules.region, pl.String)).fill_null(False),
    ).with_columns(is_absent=VALUE.is_null())


def _read_names(fold: Callable[[pl.Series], pl.Series]) -> Callable[[Cells], pl.DataFrame]:
    return lambda cells: (
        identifiers.pseudonymise(fold(cells.parts[0]), "text")
        .to_frame("value")
        .with_columns(is_absent=VALUE.is_null())
    )


def _read_text(cells: Cells) -> pl.DataFrame:
    return plain_numbers(_joined(cells), cells.decimal).to_frame("value")


def _read_key_lists(cells: Cells) -> pl.DataFrame:
    keys = pl.concat_list(part.alias(str(k)) for k, part in enumerate(cells.parts))
    return pl.select(value=keys.list.drop_nulls())


def _hosts(urls: pl.Series) -> pl.Series:
    pattern = r"^(?:[a-z][a-z0-9+.-]*://|//)?(?:[^/?#@]*@)?(?:\*?\.)?(\[[0-9a-f:.]+\]|[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*$|[\w.*-]+)(?:[:/?#;].*)?$"
    return urls.str.to_lowercase().str.extract(pattern).str.strip_chars("[].")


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
    return times.place_in_zone(written, cells.rules.timezone or "UTC").select(
        "value",
        fault=pl.when(VALUE.is_null() & written["wall"].is_not_null()).then(
            pl.lit("lies in the hour that clocks skip (is `timezone` right?)")
        ),
        note=pl.when("is_repeated").then(pl.lit(repeated)),
    )


_READERS: dict[Kind, Callable[[Cells], pl.DataFrame]] = {
    "person": _read_people,
    "peer": _read_peers,
    "code": lambda cells: identifiers.pseudonymise(_ids(cells)["number"], "code").to_frame("value"),
    "surname": _read_names(identifiers.fold_names),
    "name": _read_names(identifiers.extract_surnames),
    "key": lambda cells: _joined(cells).to_frame("value"),
    "keys": _read_key_lists,
    "text": _read_text,
    "host": lambda cells: _hosts(cells.parts[0]).to_frame("value"),
    "number": _read_numbers,
    "longitude": _read_numbers,
    "latitude": _read_numbers,
    "time": _read_times,
    "date": _read_times,
}
