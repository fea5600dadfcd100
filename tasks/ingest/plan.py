"""The plan for reading one file. It holds no row."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from wayfolk.errors import InputError
from wayfolk.storage.masking import column_key, mask_ids
from wayfolk.tasks.ingest import identifying, times
from wayfolk.tasks.ingest.columns import match_columns
from wayfolk.tasks.ingest.distinct import (
    Distinct,
    blank_missing,
    find_distinct,
    holds_country_codes,
)
from wayfolk.tasks.ingest.header import find_layout
from wayfolk.tasks.ingest.numbers import find_decimal_mark, plain_numbers
from wayfolk.tasks.ingest.reader import BATCH_CELLS, Batch, Layout, read_batches
from wayfolk.tasks.ingest.sources import Request

SAMPLE_VALUES = 5000


@dataclass(frozen=True)
class Plan:
    """How to read a file. Positions count from 0."""

    layout: Layout
    columns: dict[str, list[int]] = field(default_factory=dict)
    others: dict[str, int] = field(default_factory=dict)
    dropped: dict[str, str] = field(default_factory=dict)  # header: why
    time_formats: dict[str, str] = field(default_factory=dict)
    dates: dict[str, str] = field(default_factory=dict)  # other columns of dates, with their format
    codes: list[int] = field(default_factory=list)  # other columns whose numbers are no amounts
    decimal: str = "."
    keeps_na: list[int] = field(default_factory=list)
    numeric: list[int] = field(default_factory=list)  # other columns where long numbers are amounts
    identifying: list[int] = field(default_factory=list)  # kept only because the model needs them
    rounds_numbers: bool = True

    def numbers_rows(self, request: Request) -> bool:
        """Whether row numbers stand in for this file's absent `person_id`."""
        return request.schema.may_number_rows and "person_id" not in self.columns

    @property
    def positions(self) -> list[int]:
        """The columns that are read."""
        named = [position for found in self.columns.values() for position in found]
        return sorted({*named, *self.others.values()})


@dataclass(frozen=True)
class Planned:
    """A file as it was when its plan was made."""

    request: Request
    stamp: list[int | str]  # empty for a query
    plan: Plan


def plan_file(request: Request) -> Plan:
    """Work out a file's dialect, columns and spellings, and which columns must be dropped."""
    with request.masking():
        return _plan_file(request)


def _plan_file(request: Request) -> Plan:
    path, source, schema = request.path, request.source, request.schema
    layout = find_layout(request)
    if not layout.width:
        return Plan(layout)
    plan = Plan(layout, match_columns(path, request.name, layout, source, schema))
    plan = replace(plan, others=_find_others(request, plan))
    cells = BATCH_CELLS if plan.others else 1
    batches = read_batches(request, layout, plan.positions or [0], cells)
    if (sample := next(batches, None)) is None:
        return plan
    texts = {k: find_distinct([column[:50_000]]).values[0] for k, column in sample.columns.items()}
    plan = replace(
        plan,
        keeps_na=[k for k in texts if holds_country_codes(layout.name_column(k), texts[k])],
        decimal=source.decimal or _find_decimal_mark(request, plan, texts),
        time_formats={
            ours: _find_time_format(request, plan, ours, plan.columns[ours], sample)
            for ours in plan.columns
            if schema.columns[ours].kind in ("time", "date")
        },
    )
    return _drop_dangers(request, plan, sample)


def _find_others(request: Request, plan: Plan) -> dict[str, int]:
    if request.schema.others == "ignored":
        return {}
    path, layout = request.path, plan.layout
    headers = {k: layout.name_column(k) for k in range(layout.width)}
    ignored = {column_key(header): header for header in request.source.ignore}
    unknown = ignored.keys() - set(map(column_key, headers.values()))
    if unknown and request.trained_on is None:
        raise InputError(
            f"{path.name}: `ignore` under [inputs.{request.name}] names "
            f"'{mask_ids(ignored[min(unknown)])}', which is no column. "
            f"It has: {', '.join(headers.values())}."
        )
    # A column named like one of ours, while ours is mapped elsewhere, would clash with it.
    taken = {*ignored, *map(column_key, [*request.schema.columns, *request.source.columns])}
    for mapped in map(request.source.headers_of, request.source.columns):
        taken |= {column_key(h if isinstance(h, str) else headers.get(h - 1, "")) for h in mapped}
    others: dict[str, int] = {}
    for position, header in headers.items():
        is_unnamed = layout.header and not layout.header[position]
        if position in plan.positions or column_key(header) in taken or is_unnamed:
            continue
        if column_key(header) in map(column_key, others):
            raise InputError(f"{path.name}: two columns are called '{header}'. Rename one of them.")
        others[header] = position
    return others


def _find_decimal_mark(request: Request, plan: Plan, texts: dict[int, pl.Series]) -> str:
    if plan.layout.format.kind != "text":
        return "."
    positions = [*plan.others.values()] + [
        found[0]
        for ours, found in plan.columns.items()
        if request.schema.columns[ours].kind in ("number", "longitude", "latitude", "text")
    ]
    columns = {plan.layout.name_column(k): texts[k].head(SAMPLE_VALUES) for k in positions}
    return find_decimal_mark(request.path, columns, plan.layout.separator)


def _find_time_format(
    request: Request, plan: Plan, name: str, positions: list[int], sample: Batch
) -> str:
    def spellings(batch: Batch) -> pl.Series:
        parts = find_distinct([batch.columns[k] for k in positions]).values
        return times.join_day_and_clock([blank_missing(part) for part in parts]).drop_nulls()

    values = spellings(sample)
    values = values.gather_every(len(values) // SAMPLE_VALUES + 1)
    stated, column = request.source.time_format, request.schema.columns.get(name)
    if stated and ((column and column.kind == "time") or _reads(values, stated)):
        return stated
    formats = times.fitting_formats(values)
    if plan.time_formats.get("time") in formats:  # a further column is spelt as the file's times
        return plan.time_formats["time"]
    if len(formats) > 1:  # only a day past the 12th settles it, and that may come late
        days = [
            spellings(batch).str.replace(r"[ T]\d\d?:.*", "").unique()
            for batch in read_batches(request, plan.layout, positions)
        ]
        formats = times.fitting_formats(pl.concat(days).unique())
    if len(formats) == 1:
        return formats[0]
    problem, choices = (
        ("fit both day first and month first", '"day_first" or "month_first"')
        if formats
        else ("are numbers in no evident unit", '"epoch_s", "epoch_ms", "excel" or a pattern')
    )
    raise InputError(
        f"{request.path.name}: the values of '{name}' {problem}.\n"
        f"Say which in the job file:  [inputs.{request.name}]  time_format = {choices}"
    )


def _reads(values: pl.Series, time_format: str) -> bool:
    """Whether a format that was stated for the times suits a column of dates too."""
    is_epoch = time_format in times.MS_PER_UNIT
    return not is_epoch and times.parse_times(values, time_format)["wall"].count() > len(values) / 2


def _drop_dangers(request: Request, plan: Plan, sample: Batch) -> Plan:
    """What a column holds is judged in training. When scoring, that verdict stands."""
    if not plan.others:
        return plan
    known = {column_key(header): kind for header, kind in (request.trained_on or {}).items()}
    is_measured = request.schema.others == "measured"
    whose = next((plan.columns[o] for o in request.schema.people_columns if o in plan.columns), [])
    people = find_distinct([sample.columns[k] for k in whose]) if whose else None
    ids = people.values[0] if people else pl.Series([], dtype=pl.String)
    others, dropped, dates, numeric, needed, codes = {}, {}, {}, [], [], []
    for header, position in plan.others.items():
        distinct = find_distinct([sample.columns[position]])
        values = plain_numbers(blank_missing(distinct.values[0]), plan.decimal)
        counts = _count_people(distinct, people)[values.is_not_null().to_numpy()]
        values = values.drop_nulls()
        danger = identifying.find_danger(header, values, counts, ids, request.allow_sensitive)
        if request.schema.takes_dates and identifying.holds_births(header, values):
            danger = danger or identifying.DATES
        is_varied = danger in (identifying.NEARLY_UNIQUE, identifying.DATES)
        is_code = is_measured and identifying.names_a_code(header)
        if column_key(header) in known:
            is_date = known[column_key(header)] == "date" and len(values) > 0
        else:
            is_date = request.schema.takes_dates and identifying.holds_dates(header, values)
        if (
            (is_varied and request.schema.others == "compared")
            or (is_measured and danger == identifying.NEARLY_UNIQUE)
            or (is_date and danger != identifying.SENSITIVE)
            or (is_code and identifying.may_be_code(danger, values, ids))
        ):
            danger = None
        if column_key(header) in known:
            needed += [position] if danger and not is_varied else []
        elif danger or request.trained_on is not None:
            dropped[header] = danger or "the model was not trained on it"
            continue
        others[header] = position
        is_number = values.cast(pl.Float64, strict=False).is_not_null().to_numpy()
        if is_date:
            dates[header] = _find_time_format(request, plan, header, [position], sample)
        elif is_code:
            codes.append(position)
        elif counts[is_number].sum() > counts.sum() / 4:
            numeric.append(position)
    plan = replace(plan, others=others, dropped=dropped, numeric=numeric, dates=dates, codes=codes)
    return (
        plan if request.rounds_numbers else replace(plan, identifying=needed, rounds_numbers=False)
    )


def _count_people(column: Distinct, people: Distinct | None) -> np.ndarray:
    """How many people have each distinct value. Without ids, each row is a person."""
    codes = column.codes
    if people and len(people.values[0]) < len(codes):
        codes = pl.DataFrame({"value": codes, "person": people.codes}).unique()["value"].to_numpy()
    return np.bincount(codes, minlength=len(column.values[0]))
