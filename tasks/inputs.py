"""The nodes that take a job's files into the workspace: ingest, desensitize, gather."""

from pathlib import Path

import polars as pl
from pydantic import TypeAdapter

from wayfolk.storage.ledger import open_ledger
from wayfolk.storage.stored import Stored, store, write_parts
from wayfolk.storage.tables import (
    Table,
    Tables,
    list_row_files,
)
from wayfolk.tasks import quality
from wayfolk.tasks.desensitize.cells import Rules
from wayfolk.tasks.desensitize.exclusions import Exclusions
from wayfolk.tasks.desensitize.ids import refuse_merged_ids
from wayfolk.tasks.desensitize.rows import RowReader
from wayfolk.tasks.desensitize.writing import refuse_changed_file, stamp_file, write_rows
from wayfolk.tasks.ingest.plan import Plan, Planned, Request, plan_file
from wayfolk.tasks.ingest.requests import list_requests
from wayfolk.tasks.node import node
from wayfolk.tasks.runs import Run

_PLAN = TypeAdapter(Plan)


@node
def list_files(run: Run) -> list[Request]:
    """Find the files that the job names today."""
    return list_requests(run.job, run.day, run.trained_on)


@node
def ingest(request: Request) -> Planned:
    """Work out how to read a file. One that has not changed since is not opened."""
    if request.source.postgres:
        return Planned(request, [], plan_file(request))
    stamp = stamp_file(request.path)

    def build(folder: Path) -> None:
        write_parts(folder, {"plan": plan_file(request)})
        refuse_changed_file(request, stamp)

    stored = store("derived", "plan", [request, stamp], build)
    return Planned(request, stamp, _PLAN.validate_python(stored.value("plan")))


@node
def desensitize(planned: Planned, rules: Rules, opt_outs: list[Stored]) -> Stored:
    """Stream a file's rows into the workspace: valid, pseudonymised and without opt-outs."""
    request = planned.request
    opt_outs = opt_outs if request.schema.people_columns else []

    def build(folder: Path) -> None:
        excluded = Exclusions.read(_read_lists(opt_outs))
        try:
            write_rows(folder, RowReader(request, planned.plan, rules, excluded))
        finally:
            refuse_changed_file(request, planned.stamp)

    return store("tables", request.name, [planned.plan, request.schema, rules, opt_outs], build)


@node
def gather_tables(run: Run, planned: list[Planned], parts: list[Stored]) -> Tables:
    """Join each input's files into a table, and stop if an input cannot be used."""
    reads = [
        quality.FileRead(file.request, file.plan, part.value("facts"))
        for file, part in zip(planned, parts, strict=True)
    ]
    tables, assessed = {}, {}
    for name in dict.fromkeys(file.request.name for file in reads):
        files = [file for file in reads if file.request.name == name]
        assessed[name] = quality.assess_input(files)
        quality.refuse_unusable(run.job, files, assessed[name])
        if (used := quality.drop_repeats(files)) and name != "opt_out":
            known = None if run.trained_on is None else run.trained_on.columns.get(name, {})
            tables[name] = Table(
                name,
                parts=tuple(parts[reads.index(file)] for file in used),
                others=quality.type_other_columns(used, known),
                is_numbered=used[0].is_numbered,
                rows=assessed[name]["rows_kept"],
                files=tuple(file.request.path for file in used),
                source=quality.name_files(used),
            )
            assessed[name]["notes"] |= quality.count_words_among_numbers(used, tables[name].others)
    refuse_merged_ids(
        {
            table.source: [part.scan("variants") for part in table.parts if part.has("variants")]
            for table in tables.values()
        }
    )
    lists = [
        part for file, part in zip(reads, parts, strict=True) if file.request.name == "opt_out"
    ]
    alerts = quality.check_opt_outs(reads, Exclusions.read(_read_lists(lists)).opted_out)
    with open_ledger() as ledger:
        ledger.note_spelling((run.job.region, bool(run.job.case_sensitive_ids)))
    return Tables(tables, assessed, alerts)


def _read_lists(opt_outs: list[Stored]) -> list[pl.DataFrame]:
    return [pl.read_parquet(file, glob=False) for part in opt_outs for file in list_row_files(part)]
