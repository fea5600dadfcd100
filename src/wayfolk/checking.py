"""Taking a job as far as a run goes before it learns, to say how its inputs were understood."""

from collections.abc import Iterator
from datetime import date

import polars as pl

from wayfolk.flows.definition import read_tables
from wayfolk.jobs.job import Job
from wayfolk.registry import definition
from wayfolk.storage.meanings import Role
from wayfolk.storage.tables import spell_content
from wayfolk.storage.workspace import sandbox
from wayfolk.tasks.ingest.plan import Planned, Reading
from wayfolk.tasks.ingest.quality import InputRead
from wayfolk.tasks.inputs import read_files
from wayfolk.tasks.results import Notes
from wayfolk.tasks.runs import open_run

_ROLES: dict[Role, str] = {
    "number": "number",
    "flag": "yes or no",
    "age": "age",
    "duration": "seconds",
    "text": "text",
    "answer": "text",
    "code": "code",
    "date": "date",
}


def describe_job(job: Job, as_of: date | None) -> Iterator[str]:
    """Lines for each input, and then what the flow finds. It raises what a run would."""
    with sandbox():
        run = open_run(job, as_of, None, False)
        for name, read in read_files(run).items():
            yield f"{name}: {read.source}"
            yield from (f"  {line}" for line in _describe_input(read, job.allow_sensitive))
        run, tables = read_tables(run)
        prepare = definition(job.flow).prepare
        notes = sum((part.notes for part in (prepare(run, tables) if prepare else ())), Notes())
    yield f"people: {tables.people:,}"
    for name, rules in notes.rejected.items():
        yield from (f"{name}: {count:,} rows: {rule}" for rule, count in rules.items() if count)
    yield from notes.findings
    yield from (f"Warning: {alert}" for alert in tables.alerts + notes.alerts)
    yield "The inputs can be read."


def _describe_input(read: InputRead, allowed: list[str]) -> Iterator[str]:
    files, tally = [file.planned for file in read.used or read.files], read.tally
    yield from dict.fromkeys(map(_describe_format, files))
    yield from dict.fromkeys(
        f"{ours} <- {_describe_reading(file, file.plan.columns[ours])}"
        for file in files
        for ours in file.survey.columns
    )
    if files[0].is_numbered:
        yield "person_id <- the row's number"
    for role in dict.fromkeys(_ROLES.values()):
        if names := [name for name, one in read.meaning.roles.items() if _ROLES[one] == role]:
            yield f"other columns, as {role}: {', '.join(names)}"
    yield from (f"dropped: {header} ({why})" for header, why in read.dropped.items())
    assessed = read.assess(allowed)
    if unjudged := assessed["unjudged_columns"]:
        yield f"used, though their names cannot be judged for sensitivity: {', '.join(unjudged)}"
    yield from _describe_spans(read)
    yield (
        f"rows: {tally.rows:,} kept of {tally.rows_read:,}, {tally.opted_out:,} opted out, "
        f"{tally.repeated:,} repeated"
    )
    yield from (f"filtered: {count:,} rows: {why}" for why, count in tally.filtered.items())
    yield from (f"rejected: {n:,} rows: {rule}" for rule, n in read.locate_rejections().items())
    yield from (f"in {count:,} rows {note}" for note, count in tally.notes.items())
    yield from (f"{name} repeats another file" for name in assessed["repeated_files"])
    yield f"content: {spell_content([tally])}"


def _describe_format(file: Planned) -> str:
    layout = file.plan.layout
    if layout.format.kind != "text":
        return f"read as: {layout.format.kind} {layout.sheet or ''}".strip()
    shown = [name for name in file.plan.columns if f"{name}:decimal" in file.survey.evidence]
    marks = sorted({file.plan.columns[name].decimal for name in shown}) or ["."]
    parting = "by `pattern`" if layout.pattern else f"separator {layout.separator!r}"
    decimal = " and ".join(map(repr, marks))
    return f"read as: {layout.format.encoding} text, {parting}, decimal {decimal}"


def _describe_reading(file: Planned, reading: Reading) -> str:
    details = [reading.time_format] if reading.time_format != "iso" else []
    details += [reading.timezone] if reading.timezone else []
    details += [f"times {scale:g}" for scale in set(reading.scales) - {1}]
    theirs = " + ".join(map(file.plan.layout.name_column, reading.positions))
    return f"{theirs} ({', '.join(details)})" if details else theirs


def _describe_spans(read: InputRead) -> Iterator[str]:
    times = pl.selectors.temporal()
    rows = [pl.scan_parquet(part.row_files, glob=False).select(times) for part in read.parts]
    both = pl.concat(rows or [pl.LazyFrame()], how="diagonal")
    for column in pl.concat([both.min(), both.max()]).collect():
        clock = column.dt.replace_time_zone(None) if column.dtype == pl.Datetime else column
        yield f"{column.name} runs from {clock.min()!s} to {clock.max()!s}"
