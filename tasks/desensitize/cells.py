"""Reading the distinct values of one of our columns according to its kind."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import reduce
from zoneinfo import ZoneInfo

import polars as pl

from wayfolk.errors import InputError
from wayfolk.schemas import AS_WRITTEN, DATED_KINDS, ID_KINDS, OTHER, UNKNOWN, Column, Kind
from wayfolk.sensitive import split_words
from wayfolk.storage.meanings import Conventions
from wayfolk.tasks.desensitize import text
from wayfolk.tasks.desensitize.ids import Ids, mend_ids, refuse_ruined_ids
from wayfolk.tasks.desensitize.phones import find_countries
from wayfolk.tasks.desensitize.pseudonyms import pseudonymise
from wayfolk.tasks.ingest import identifying, marks, numbers, times, zones
from wayfolk.tasks.ingest.plan import Reading
from wayfolk.tasks.ingest.words import blank_unknown, empty_where, is_nobody
from wayfolk.tasks.runs import Run

_WITHHELD = ["withheld", "private", "restricted", "unavailable"]
_TOTALS = ["total", "totals", "grand total", "subtotal", "sum", "合计", "总计"]
_BOUNDS = {"longitude": (-180, 180), "latitude": (-90, 90), "age": (0, 130)}
_NEVER_WORDS = ("label", "coded", "host", *DATED_KINDS, "number", "amount", *_BOUNDS)
VALUE = pl.col("value")


@dataclass(frozen=True)
class Rules:
    """The settings of the job and of its model that decide what a cell becomes."""

    timezone: str | None = None
    region: str | None = None
    case_sensitive_ids: bool | None = None
    conventions: Conventions = field(default_factory=Conventions)

    @classmethod
    def of(cls, run: Run) -> "Rules":
        return cls(run.job.timezone, run.job.region, run.job.case_sensitive_ids, run.conventions)


@dataclass
class Cells:
    """The distinct values of one of our columns, with missing ones as null."""

    parts: list[pl.Series]  # one for each column of the file that it is made of, or each match
    name: str
    column: Column
    reading: Reading
    rules: Rules
    file_name: str
    zones: pl.Series | None = None  # of a time, where each row has its own

    def __post_init__(self) -> None:
        self.where = f"{self.file_name}: '{self.name}'"
        self.has_several = pl.lit(False)
        if not self.takes_any and self.reading.rewrite.extract:
            count = len(self.reading.positions)
            filled = pl.sum_horizontal(pl.lit(part).is_not_null() for part in self.parts)
            self.has_several, self.parts = filled > count, self.parts[:: len(self.parts) // count]
        if self.column.kind in _NEVER_WORDS:
            self.parts = list(map(blank_unknown, self.parts))
        if self.column.kind in ID_KINDS:
            # The code of a booking or a family is never a phone number.
            region = None if self.column.kind == "code" else self.rules.region
            dates = self.reading.time_format if self.rules.conventions.tidies_names else None
            self.ids = Ids(self.parts, region, self.rules.case_sensitive_ids, dates)
            self.ids.refuse_ruined(self.where)

    @property
    def is_each_a_row(self) -> bool:
        """Whether several values make several rows."""
        is_list = len(self.reading.positions) > 1 or bool(self.reading.rewrite.extract)
        return is_list and (self.column.kind == "keys" or self.name == "category")

    @property
    def takes_any(self) -> bool:
        """Whether any of the parts gives a value, where others need them all."""
        return self.is_each_a_row or self.column.kind in ("amount", "host")


def read_cells(cells: Cells) -> pl.DataFrame:
    """`value`, and for some kinds derived columns that start with `_`, and these:

    fault      why the row is rejected
    filter     why the row is of no use, though nothing is wrong with it
    note       what the report says of the cell
    mark       what sort of value it is, by which the reading is checked against sense
    is_absent  whether it tells nothing, though it is filled
    """
    read = _READERS[cells.column.kind]
    if not cells.is_each_a_row:
        return read(cells, cells.parts)
    each = [read(cells, [part]) for part in cells.parts]
    lists = {name: pl.concat_list(pl.lit(one[name]) for one in each) for name in each[0].columns}
    return pl.select(items.list.drop_nulls().alias(name) for name, items in lists.items())


def _join(parts: list[pl.Series]) -> pl.Series:
    return reduce(lambda left, right: left + "-" + right, parts)


def _read_keys(cells: Cells, parts: list[pl.Series]) -> pl.DataFrame:
    parts = list(map(mend_ids, parts))
    for part in parts:
        refuse_ruined_ids(part, cells.where)
    return _join(parts).to_frame("value")


def _read_people(cells: Cells, parts: list[pl.Series]) -> pl.DataFrame:
    spelt = cells.ids.spelt
    is_total = spelt.str.to_lowercase().str.strip_chars_end(":").is_in(_TOTALS)
    # Once the job says what stands for nobody, such rows are expected.
    is_expected = spelt.is_null() & bool(cells.reading.rewrite.missing)
    return pl.select(
        value=cells.ids.pseudonyms,
        fault=pl.when(is_total).then(pl.lit("marks a total")),
        filter=pl.when(is_nobody(spelt) | is_expected).then(pl.lit("stands for nobody")),
    )


def _read_listed(cells: Cells, parts: list[pl.Series]) -> pl.DataFrame:
    return _read_people(cells, parts).hstack(cells.ids.likeness.rename(lambda name: f"_{name}"))


def _read_peers(cells: Cells, parts: list[pl.Series]) -> pl.DataFrame:
    spelt, region = cells.ids.spelt, pl.lit(cells.rules.region, pl.String)
    country = find_countries(spelt) if cells.rules.region else region
    is_withheld = spelt.str.to_lowercase().is_in(_WITHHELD) | is_nobody(spelt)
    return (
        pl.select(value=pl.when(~is_withheld).then(cells.ids.pseudonyms))
        .with_columns(_country=country)
        .with_columns(
            _abroad=(pl.col("_country") != region).fill_null(False), is_absent=VALUE.is_null()
        )
    )


def _read_codes(cells: Cells, parts: list[pl.Series]) -> pl.DataFrame:
    spelt = cells.ids.spelt
    return _may_be_absent(pseudonymise(empty_where(spelt, is_nobody(spelt)), "code"))


def _may_be_absent(values: pl.Series) -> pl.DataFrame:
    return values.to_frame("value").with_columns(is_absent=VALUE.is_null())


def _join_text(cells: Cells, parts: list[pl.Series]) -> pl.Series:
    joined = _join([mend_ids(part, is_id=False) for part in parts])
    return numbers.plain_numbers(joined, cells.reading.decimal, keeps_percent=True)


def _read_text(cells: Cells, parts: list[pl.Series]) -> pl.DataFrame:
    """A remark that strays into such a column loses its e-mail addresses and long numbers."""
    texts = _join_text(cells, parts)
    is_plain = texts.cast(pl.Float64, strict=False).is_not_null() | ~texts.str.contains(r"\s|@")
    cleaned = texts.zip_with(is_plain, texts.str.replace_all(identifying.IDENTIFIER, "#"))
    return cleaned.to_frame("value")


def _read_labels(cells: Cells, parts: list[pl.Series]) -> pl.DataFrame:
    labels = _read_text(cells, parts)
    if cells.column.keeps_spelling:
        is_whole = labels["value"] == _join_text(cells, parts)
        labels = labels.with_columns(parts[0].zip_with(is_whole, labels["value"]).alias(AS_WRITTEN))
    return labels.with_columns(mark=marks.mark_attribute(cells.name, labels["value"]))


def _read_coded(cells: Cells, parts: list[pl.Series]) -> pl.DataFrame:
    codes, texts = cells.column.codes, _join_text(cells, parts)
    assert codes
    words = split_words(pl.lit(texts))
    rest = codes.rest if cells.reading.rewrite.values is not None else None
    code = pl.coalesce(
        pl.when(words.is_in(list(codes.spellings))).then(words),
        *(
            pl.when(words.str.contains(one)).then(pl.lit(ours))
            for ours, one in codes.spellings.items()
        ),
        pl.when(words.is_not_null()).then(pl.lit(rest, pl.String)),
    )
    is_strange = code.is_null() & words.is_not_null()
    is_useless = code == OTHER if OTHER in codes.spellings else pl.lit(False)
    if codes.rest == OTHER:  # only a row with a known code has a meaning
        is_useless = ~code.is_in(list(codes.spellings)).fill_null(False)
    return pl.select(
        value=pl.when(~code.is_in([UNKNOWN, OTHER])).then(code),
        filter=pl.when(is_useless).then(pl.lit("is none that the flow uses")),
        note=pl.when(is_strange).then(pl.lit("has a code that is not known, and was left empty")),
        mark=pl.when(is_strange)
        .then(marks.mark_strange(texts))
        .otherwise(marks.mark_attribute(cells.name, texts)),
    ).with_columns(is_absent=VALUE.is_null())


def _read_categories(cells: Cells, parts: list[pl.Series]) -> pl.DataFrame:
    texts = _join_text(cells, parts)
    return pl.DataFrame({"value": text.hash_categories(texts), "plain": texts})


def _read_hosts(cells: Cells, parts: list[pl.Series]) -> pl.DataFrame:
    hosts = pl.select(pl.coalesce(pl.lit(text.extract_hosts(part)) for part in parts)).to_series()
    return text.hash_hosts(hosts).to_frame("value")


def _parse(cells: Cells, part: pl.Series) -> pl.Series:
    return numbers.parse_numbers(part, cells.reading.decimal, cells.rules.conventions.keeps_percent)


def _read_numbers(cells: Cells, parts: list[pl.Series]) -> pl.DataFrame:
    kind, values = cells.column.kind, _parse(cells, parts[0])
    if kind == "age":
        values = values.fill_null(numbers.parse_age_bands(parts[0]))
    read = values.to_frame("value")
    if kind not in _BOUNDS:
        return read
    low, high = _BOUNDS[kind]
    hint = " (are lon and lat swapped?)" if kind == "latitude" else ""
    fault = pl.when(~VALUE.is_between(low, high)).then(
        pl.lit(f"{marks.OUTSIDE} {low} and {high}{hint}")
    )
    return read.with_columns(fault=fault, mark=marks.mark_attribute(kind, values))


def _read_amounts(cells: Cells, parts: list[pl.Series]) -> pl.DataFrame:
    scales, amounts = cells.reading.scales or [1.0], []
    for k, part in enumerate(parts):
        amount = _parse(cells, part) * scales[k * len(scales) // len(parts)]
        if cells.column.unit == "s" and amount.null_count() > part.null_count():
            amount = amount.fill_null(numbers.parse_seconds(part))
        amounts.append((pl.lit(part), pl.lit(amount)))
    is_read = pl.all_horizontal(part.is_null() | amount.is_not_null() for part, amount in amounts)
    is_read &= pl.coalesce(part for part, _ in amounts).is_not_null()
    total = pl.select(value=pl.when(is_read).then(pl.sum_horizontal(one for _, one in amounts)))
    usual = cells.column.usually_below
    return (
        total.with_columns(mark=pl.when(usual < VALUE).then(pl.lit(marks.LARGE)))
        if usual
        else total
    )


def _read_dates(cells: Cells, parts: list[pl.Series]) -> pl.DataFrame:
    written = times.parse_times(times.join_day_and_clock(parts), cells.reading.time_format)
    return written.select(value=pl.col("wall").dt.date())


def _read_births(cells: Cells, parts: list[pl.Series]) -> pl.DataFrame:
    days = times.parse_births(times.join_day_and_clock(parts), cells.reading.time_format)
    is_ahead = _find_today(cells.rules.timezone) < VALUE
    return days.to_frame("value").with_columns(
        fault=pl.when(is_ahead).then(pl.lit(marks.AHEAD)), mark=marks.mark_birth(VALUE)
    )


def _read_times(cells: Cells, parts: list[pl.Series]) -> pl.DataFrame:
    reading, zone = cells.reading, cells.rules.timezone
    texts = times.join_day_and_clock(parts, reading.clock_digits)
    written = local = times.parse_times(texts, reading.time_format)
    if cells.zones is not None:
        local = zones.follow_own_zones(written, cells.zones, zone or "UTC")
    elif not zone and (written["offset_min"].count() or reading.timezone not in (None, "UTC")):
        raise InputError(
            f"{cells.where} has epoch or zoned times, so the local hour is unknown.\n"
            'Name the time zone at the top of the job file, such as  timezone = "Asia/Shanghai"'
        )
    wall = pl.col("wall")
    if reading.timezone:
        local = local.with_columns(
            has_clock=(wall != wall.dt.truncate("1d")) | texts.str.contains(r":|\d{12}")
        )
    repeated = "lies in the hour that clocks repeat, and was read as the first (offsets settle it)"
    today = _find_today(zone if cells.zones is None else None)
    return zones.place_in_zone(local, zone or "UTC", reading.timezone).select(
        "value",
        fault=pl.when(VALUE.is_null() & local["wall"].is_not_null())
        .then(pl.lit("lies in the hour that clocks skip (is `timezone` right?)"))
        .when(VALUE.is_null() & written["wall"].is_not_null())
        .then(pl.lit("has a time zone that is not known"))
        .when(VALUE.dt.date() > (today if cells.column.is_past else date.max))
        .then(pl.lit(marks.AHEAD)),
        note=pl.when("is_repeated").then(pl.lit(repeated)),
    )


def _find_today(timezone: str | None) -> date:
    """With no time zone, the latest date that it is anywhere."""
    now = datetime.now(UTC)
    return (now.astimezone(ZoneInfo(timezone)) if timezone else now + timedelta(hours=14)).date()


_READERS: dict[Kind, Callable[[Cells, list[pl.Series]], pl.DataFrame]] = {
    "person": _read_people,
    "listed": _read_listed,
    "peer": _read_peers,
    "code": _read_codes,
    "surname": lambda _, parts: _may_be_absent(text.hash_surnames(parts[0])),
    "name": lambda _, parts: _may_be_absent(text.hash_surnames(text.extract_surnames(parts[0]))),
    "key": _read_keys,
    "keys": lambda _, parts: parts[0].to_frame("value"),
    "text": _read_text,
    "label": _read_labels,
    "coded": _read_coded,
    "category": _read_categories,
    "host": _read_hosts,
    "number": _read_numbers,
    "amount": _read_amounts,
    "age": _read_numbers,
    "longitude": _read_numbers,
    "latitude": _read_numbers,
    "time": _read_times,
    "date": _read_dates,
    "birth": _read_births,
}
