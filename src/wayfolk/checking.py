"""Reading a job's inputs as a run would, only to say how they were understood."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from itertools import groupby

import polars as pl

from wayfolk.jobs.apps import AppsJob
from wayfolk.jobs.job import Job
from wayfolk.jobs.outbound import OutboundJob
from wayfolk.storage.tables import spell_content
from wayfolk.tasks.apps import catalogue
from wayfolk.tasks.desensitize.cells import Rules
from wayfolk.tasks.desensitize.exclusions import Exclusions
from wayfolk.tasks.desensitize.ids import refuse_merged_ids
from wayfolk.tasks.desensitize.rows import RowReader
from wayfolk.tasks.ingest import quality
from wayfolk.tasks.ingest.job_scores import find_job_scores
from wayfolk.tasks.ingest.plan import Plan, plan_file
from wayfolk.tasks.ingest.requests import list_requests
from wayfolk.tasks.next_location.checking import describe_places
from wayfolk.tasks.runs import default_day


def describe_job(job: Job, as_of: date | None) -> Iterator[str]:
    """Lines for each input. An input that would stop a run raises its error after its lines."""
    lists: list[pl.DataFrame] = []
    variants: dict[str, list[pl.LazyFrame | None]] = defaultdict(list)
    everything = []
    requests = list_requests(job, as_of or default_day(job))
    keys: dict[tuple[str, str], list[pl.DataFrame]] = defaultdict(list)  # by input and column
    samples: catalogue.Samples = {}
    sources = {}
    cells: list[pl.DataFrame] = []
    for name, group in groupby(requests, lambda request: request.name):
        files, spans, excluded = [], [], Exclusions.read(lists)
        for request in group:
            reader = RowReader(request, plan_file(request), Rules.of(job), excluded)
            for rows in reader:
                times = pl.selectors.temporal()
                spans += [rows.select(times.min()), rows.select(times.max())]
                for ours in reader.plan.columns:
                    if request.schema.columns[ours].kind == "key":
                        keys[name, ours].append(rows[ours].value_counts())
                if isinstance(job, AppsJob) and name in catalogue.COLUMNS:
                    both = pl.concat([samples.get(name, rows.clear()), rows], how="diagonal")
                    samples[name] = catalogue.take_sample(name, both.lazy())
                if name == "cells":
                    cells.append(rows)
                if name == "opt_out":
                    lists.append(rows)
            variants[name] += [frame.lazy() for frame in reader.variants]
            files.append(quality.FileRead(request, reader.plan, reader.tally))
        assessed = quality.assess_input(files)
        sources[name] = quality.name_files(files)
        yield f"{name}: {sources[name]}"
        described = _describe_input(quality.drop_repeats(files) or files, assessed, spans)
        yield from (f"  {line}" for line in described)
        quality.refuse_unusable(job, files, assessed)
        everything += files
    if isinstance(job, OutboundJob):
        yield from _describe_other_jobs(job)
    refuse_merged_ids(variants)
    yield from quality.check_opt_outs(everything, Exclusions.read(lists).opted_out)
    yield from _describe_unknown_keys(job, keys)
    yield from describe_places(job, cells, sources.get("cells", ""))
    if samples:
        yield from catalogue.describe_apps(samples, job.allow_sensitive, sources.get("apps"))
    yield "The inputs can be read."


def _describe_other_jobs(job: OutboundJob) -> Iterator[str]:
    for name, table in job.inputs.tables.items():
        if table.job:
            days = find_job_scores(f"tables.{name}", table.job)
            yield f"tables.{name}: the scores of '{table.job}', from {min(days)} to {max(days)}"


def _describe_unknown_keys(
    job: Job, keys: dict[tuple[str, str], list[pl.DataFrame]]
) -> Iterator[str]:
    for (name, ours), counts in keys.items():
        listing = job.schemas(scoring=False)[name].columns[ours].listed_in
        if listing and (listing, ours) in keys:
            unknown = pl.concat(counts).join(pl.concat(keys[listing, ours]), ours, "anti")
            if rows := unknown["count"].sum():
                yield f"{name}: {rows:,} rows have a {ours} that is not in {listing}"


def _describe_input(
    files: list[quality.FileRead], assessed: dict, spans: list[pl.DataFrame]
) -> Iterator[str]:
    yield from _describe_plan(files[0].plan)
    if files[0].is_numbered:
        yield "person_id <- the row's number"
    types = quality.type_other_columns(files, None)
    for kind in ("number", "text", "date"):
        if names := [name for name in types if types[name] == kind]:
            yield f"other columns, as {kind}: {', '.join(names)}"
    yield from (f"dropped: {header} ({why})" for header, why in assessed["dropped_columns"].items())
    if unjudged := assessed["unjudged_columns"]:
        yield f"used, though their names cannot be judged for sensitivity: {', '.join(unjudged)}"
    for column in pl.concat(spans, how="diagonal") if spans else ():
        clock = column.dt.replace_time_zone(None) if column.dtype == pl.Datetime else column
        yield f"{column.name} runs from {clock.min()!s} to {clock.max()!s}"
    yield "rows: {rows_kept:,} kept of {rows_read:,}, {rows_opted_out:,} opted out".format(
        **assessed
    )
    yield from (
        f"rejected: {count:,} rows: {rule}"
        for rule, count in quality.locate_rejections(assessed).items()
    )
    notes = assessed["notes"] | quality.count_words_among_numbers(files, types)
    yield from (f"in {count:,} rows {note}" for note, count in notes.items())
    yield from (f"{name} repeats another file" for name in assessed["repeated_files"])
    yield f"content: {spell_content(file.tally for file in files)}"


def _describe_plan(plan: Plan) -> Iterator[str]:
    layout = plan.layout
    if layout.format.kind == "text":
        marks = f"separator {layout.separator!r}, decimal {plan.decimal!r}"
        yield f"read as: {layout.format.encoding} text, {marks}"
    else:
        yield f"read as: {layout.format.kind} {layout.sheet or ''}".strip()
    for ours, positions in plan.columns.items():
        theirs = " + ".join(layout.name_column(position) for position in positions)
        spelling = f" ({plan.time_formats[ours]})" if ours in plan.time_formats else ""
        yield f"{ours} <- {theirs}{spelling}"
