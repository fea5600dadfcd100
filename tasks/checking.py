"""Reading a job's inputs as a run would, only to say how they were understood."""

from collections.abc import Iterator
from datetime import date
from itertools import groupby

import polars as pl

from wayfolk.jobs.job import Job
from wayfolk.tasks import quality
from wayfolk.tasks.desensitize.cells import Rules
from wayfolk.tasks.desensitize.rows import RowReader
from wayfolk.tasks.desensitize.writing import tally_facts
from wayfolk.tasks.ingest.plan import plan_file
from wayfolk.tasks.ingest.requests import list_requests
from wayfolk.tasks.runs import default_day


def describe_job(job: Job, as_of: date | None) -> Iterator[str]:
    """Lines for each input. An input that would stop a run raises its error after its lines."""
    excluded = pl.Series([], dtype=pl.String)
    requests = list_requests(job, as_of or default_day(job))
    for name, group in groupby(requests, lambda request: request.name):
        files, spans = [], []
        for request in group:
            reader = RowReader(request, plan_file(request), Rules.of(job), excluded)
            for rows in reader:
                times = pl.selectors.temporal()
                spans += [rows.select(times.min()), rows.select(times.max())]
                if name == "opt_out":
                    excluded = pl.concat([excluded, rows["person_id"]])
            files.append(quality.FileRead(request, reader.plan, tally_facts(reader.tally)))
        assessed = quality.assess_input(files)
        used = quality.drop_repeats(files)
        yield f"{name}: {', '.join(assessed['files'][:3])}" + (
            f" ({len(files)} files)" * (len(files) > 3)
        )
        yield from (f"  {line}" for line in _describe_input(used or files, assessed, spans))
        quality.refuse_unusable(job, files, assessed)
    yield "The inputs can be read."


def _describe_input(
    files: list[quality.FileRead], assessed: dict, spans: list[pl.DataFrame]
) -> Iterator[str]:
    plan = files[0].plan
    layout = plan.layout
    if layout.survey.format == "text":
        yield f"read as: {layout.survey.encoding} text, separator {layout.separator!r}, decimal {plan.decimal!r}"
    else:
        yield f"read as: {layout.survey.format}" + (
            f", sheet {layout.sheet}" if layout.sheet else ""
        )
    for ours, positions in plan.columns.items():
        theirs = " + ".join(
            layout.header[k] if layout.header else f"column {k + 1}" for k in positions
        )
        yield f"{ours} <- {theirs}" + (
            f" ({plan.time_formats[ours]})" if ours in plan.time_formats else ""
        )
    if files[0].is_numbered:
        yield "person_id <- the row's number"
    types = quality.type_other_columns(files, None)
    for kind in ("number", "text"):
        if names := [name for name in types if types[name] == kind]:
            yield f"other columns, as {kind}: {', '.join(names)}"
    yield from (f"dropped: {header} ({why})" for header, why in assessed["dropped_columns"].items())
    for column in pl.concat(spans, how="diagonal") if spans else ():
        yield f"{column.name} runs from {column.min()!s} to {column.max()!s}"
    yield f"rows: {assessed['rows_kept']:,} kept of {assessed['rows_read']:,}, {assessed['rows_opted_out']:,} opted out"
    for entry in assessed["rejected_lines"][:20]:
        lines = ", ".join(map(str, entry["lines"][:5]))
        yield f"rejected: {entry['rule']} ({assessed['rejected'][entry['rule']]:,} rows; {entry['file']}, line {lines})"
    yield from (f"in {count:,} rows {note}" for note, count in assessed["notes"].items())
    yield from (
        f"{name} repeats another file, and is skipped" for name in assessed["repeated_files"]
    )
    yield f"content: {sum(int(file.facts['content'], 16) for file in files) % 2**64:016x}"
